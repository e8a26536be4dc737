//! UCX's result codes.

/// A `ucs_status_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i8);

impl Status {
    /// `UCS_OK`.
    pub const OK: Self = Self(0);
    /// `UCS_INPROGRESS`.
    pub const IN_PROGRESS: Self = Self(1);
    /// `UCS_ERR_UNSUPPORTED`.
    pub const UNSUPPORTED: Self = Self(-22);

    /// Whether it is an error, as a cancellation is too.
    pub fn is_error(self) -> bool {
        self.0 < 0
    }
}
