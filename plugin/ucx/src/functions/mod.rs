//! The exported functions. Each has the signature, and the safety contract, of UCP's own.

/// Exports each function. In its body, the first name stands for UCP's own function and the
/// second, if any, for the [`Traced`](crate::call::Traced) call.
macro_rules! interpose {
    ($(
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty
        = |$original:pat_param $(, $traced:ident)?| $body:expr;
    )+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the program keeps UCP's contract, and its arguments are used as UCP would.
            unsafe {
                let Some($original) = $crate::link::original!($name: fn($($type),*) -> $result)
                else {
                    return <$result as $crate::functions::Missing>::MISSING;
                };
                $(let $traced = $crate::call::Traced::new(roctap_ucx_report::Function::$name);)?
                $body
            }
        }
    )+};
}

mod memory;
mod messages;
mod polling;
mod tags;

use roctap_ucx_report::Status;

use crate::abi::{Buffer, StatusPointer};

/// The size of a call that carries no data.
const NO_DATA: (Buffer, usize) = (std::ptr::null(), 0);

/// The result of a function that the loaded UCX lacks.
trait Missing {
    const MISSING: Self;
}

impl Missing for Status {
    const MISSING: Self = Self::UNSUPPORTED;
}

impl Missing for StatusPointer {
    const MISSING: Self = Self(Status::UNSUPPORTED.0 as isize);
}

impl Missing for usize {
    const MISSING: Self = 0;
}

impl Missing for u32 {
    const MISSING: Self = 0;
}

impl Missing for () {
    const MISSING: Self = ();
}
