//! The part of UCP's ABI that is used, for UCX 1.10 and later.

use std::ffi::c_void;
use std::mem::{MaybeUninit, offset_of};

use roctap_ucx_report::{Status, UNKNOWN_BYTES};

/// A pointer that is only passed on: an endpoint, a worker, a request, a key.
pub(crate) type Handle = usize;

/// The program's data, or its description.
pub(crate) type Buffer = *const c_void;

/// The address of one of the program's functions, or 0.
pub(crate) type Callback = usize;

/// A `ucs_status_ptr_t`: a status, or a request in progress.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct StatusPointer(pub isize);

impl StatusPointer {
    const LAST_ERROR: isize = -100;

    pub(crate) fn request(self) -> Option<Handle> {
        (!(Self::LAST_ERROR..=0).contains(&self.0)).then_some(self.0.cast_unsigned())
    }
}

impl From<Status> for StatusPointer {
    fn from(status: Status) -> Self {
        Self(status.0.into())
    }
}

impl From<StatusPointer> for Status {
    fn from(result: StatusPointer) -> Self {
        if result.request().is_some() { Self::IN_PROGRESS } else { Self(result.0 as i8) }
    }
}

/// A `ucp_tag_recv_info_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct TagInfo {
    pub sender_tag: u64,
    pub length: u64,
}

/// A `ucp_generic_dt_ops_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct GenericOperations {
    start: [Callback; 2],
    pub packed_size: Callback,
    pack_unpack_finish: [Callback; 3],
}

/// A `ucp_am_handler_param_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct HandlerParameters {
    mask: u64,
    id_and_flags: MaybeUninit<[u32; 2]>,
    callback: MaybeUninit<Callback>,
    argument: MaybeUninit<usize>,
}

impl HandlerParameters {
    const CALLBACK: u64 = 1 << 2;
    const KNOWN_FIELDS: u64 = 0b1111;

    /// A copy with another handler; `None` if there is none to replace, or the copy would lack fields.
    pub(crate) fn with_handler(
        self,
        replace: impl FnOnce(Callback) -> Option<Callback>,
    ) -> Option<Self> {
        let usable = self.mask & Self::CALLBACK != 0 && self.mask <= Self::KNOWN_FIELDS;
        // SAFETY: the mask says that it is set.
        let handler = usable
            .then(|| unsafe { self.callback.assume_init() })
            .filter(|&handler| handler != 0)?;
        Some(Self { callback: MaybeUninit::new(replace(handler)?), ..self })
    }
}

/// A `ucp_datatype_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Datatype(u64);

impl Datatype {
    const CLASS_BITS: u32 = 3;
    const CONTIGUOUS: u64 = 0;
    const IO_VECTOR: u64 = 2;
    const BYTE: Self = Self(1 << Self::CLASS_BITS);

    /// The size of `count` elements. Only the program's own code can size a generic type.
    ///
    /// # Safety
    /// `buffer` and `count` are as UCP requires for this type.
    #[inline]
    pub(crate) unsafe fn bytes(self, buffer: Buffer, count: usize) -> u64 {
        match self.0 % (1 << Self::CLASS_BITS) {
            Self::CONTIGUOUS => (self.0 >> Self::CLASS_BITS).wrapping_mul(count as u64),
            Self::IO_VECTOR => (0..count)
                // SAFETY: the buffer is an array of `count` pairs of address and length.
                .map(|index| unsafe { (*buffer.cast::<[u64; 2]>().add(index))[1] })
                .fold(0, u64::wrapping_add),
            _ => UNKNOWN_BYTES,
        }
    }
}

/// A `ucp_request_param_t`. A field is set only if its bit is in the mask.
#[repr(C)]
pub(crate) struct Parameters {
    mask: u32,
    flags: MaybeUninit<u32>,
    request: MaybeUninit<Handle>,
    callback: MaybeUninit<Callback>,
    datatype: MaybeUninit<Datatype>,
    user_data_reply_buffer_memory_type: MaybeUninit<[usize; 3]>,
    receive_info: MaybeUninit<*mut c_void>,
    /// Fields since UCX 1.13, which an older program's structure lacks: one word for each bit.
    later: [MaybeUninit<usize>; 4],
}

impl Parameters {
    const REQUEST: u32 = 1;
    const CALLBACK: u32 = 1 << 1;
    const DATATYPE: u32 = 1 << 3;
    const RECEIVE_INFO: u32 = 1 << 7;
    const FIRST_LATER_FIELD: u32 = 1 << 8;
    const UNKNOWN_FIELDS: u32 = 0xf000;
    pub(crate) const NO_IMMEDIATE_COMPLETION: u32 = 1 << 16;
    pub(crate) const FAST_COMPLETION: u32 = 1 << 17;

    pub(crate) const EMPTY: Self = Self {
        mask: 0,
        flags: MaybeUninit::uninit(),
        request: MaybeUninit::uninit(),
        callback: MaybeUninit::uninit(),
        datatype: MaybeUninit::uninit(),
        user_data_reply_buffer_memory_type: MaybeUninit::uninit(),
        receive_info: MaybeUninit::uninit(),
        later: [MaybeUninit::uninit(); 4],
    };

    /// Parameters with a request in the program's own memory.
    pub(crate) fn with_request(request: Handle, datatype: Datatype, flag: u32) -> Self {
        Self {
            mask: Self::REQUEST | Self::DATATYPE | flag,
            request: MaybeUninit::new(request),
            datatype: MaybeUninit::new(datatype),
            ..Self::EMPTY
        }
    }

    /// Copies the program's parameters, as far as they are known here.
    ///
    /// # Safety
    /// `source` is as UCP requires. It may be shorter than this structure.
    #[inline]
    pub(crate) unsafe fn read(source: *const Self) -> Self {
        let mut copy = Self::EMPTY;
        // SAFETY: every version has the fields before `later`, and those that its mask names.
        unsafe {
            (&raw mut copy).cast::<u8>().copy_from(source.cast(), offset_of!(Self, later));
            for (index, field) in copy.later.iter_mut().enumerate() {
                if copy.mask & (Self::FIRST_LATER_FIELD << index) != 0 {
                    *field = (*source).later[index];
                }
            }
        }
        copy
    }

    /// Whether a copy can stand in for the original.
    pub(crate) fn is_complete(&self) -> bool {
        self.mask & Self::UNKNOWN_FIELDS == 0
    }

    pub(crate) fn allows_immediate_completion(&self) -> bool {
        self.mask & Self::NO_IMMEDIATE_COMPLETION == 0
    }

    pub(crate) fn callback(&self) -> Callback {
        self.field(Self::CALLBACK, self.callback).unwrap_or(0)
    }

    pub(crate) fn set_callback(&mut self, callback: Callback) {
        self.mask |= Self::CALLBACK;
        self.callback.write(callback);
    }

    pub(crate) fn datatype(&self) -> Datatype {
        self.field(Self::DATATYPE, self.datatype).unwrap_or(Datatype::BYTE)
    }

    /// Where UCX describes a receive that completes at once: the program's place, else `ours`.
    pub(crate) fn receive_info_or<T>(&mut self, ours: *mut T) -> *mut T {
        let place = self.field(Self::RECEIVE_INFO, self.receive_info).unwrap_or(ours.cast());
        self.mask |= Self::RECEIVE_INFO;
        self.receive_info.write(place).cast()
    }

    fn field<T>(&self, bit: u32, field: MaybeUninit<T>) -> Option<T> {
        // SAFETY: each caller pairs a field with the bit that says it is set.
        (self.mask & bit != 0).then(|| unsafe { field.assume_init() })
    }
}
