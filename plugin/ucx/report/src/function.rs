//! The traced functions.

/// What a [`Function`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Sends a tagged message.
    TagSend,
    /// Receives a tagged message, which may be shorter than the buffer.
    TagReceive,
    /// Sends an active message.
    MessageSend,
    /// Writes to a stream or to remote memory, atomically or not.
    Send,
    /// Reads remote memory.
    Get,
    /// Receives from a stream or an active message, maybe less than the buffer holds.
    Receive,
    /// Waits for earlier transfers.
    Flush,
    /// Orders transfers, and is none itself.
    Fence,
}

macro_rules! functions {
    ($($operation:ident: $($name:ident)+,)+) => {
        /// A traced function of UCP.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        #[expect(missing_docs, non_camel_case_types, reason = "these are UCP's own names")]
        pub enum Function { $($($name,)+)+ }

        impl Function {
            /// Every function, in the order of their numbers.
            pub const ALL: &[Self] = &[$($(Self::$name,)+)+];

            /// Its symbol.
            pub fn name(self) -> &'static str {
                match self { $($(Self::$name => stringify!($name),)+)+ }
            }

            /// What it does.
            #[inline]
            pub fn operation(self) -> Operation {
                match self { $($(Self::$name)|+ => Operation::$operation,)+ }
            }
        }
    };
}

functions! {
    TagSend:
        ucp_tag_send_nbx ucp_tag_send_sync_nbx ucp_tag_send_nb ucp_tag_send_sync_nb
        ucp_tag_send_nbr,
    TagReceive:
        ucp_tag_recv_nbx ucp_tag_msg_recv_nbx ucp_tag_recv_nb ucp_tag_msg_recv_nb ucp_tag_recv_nbr,
    MessageSend:
        ucp_am_send_nbx ucp_am_send_nb,
    Send:
        ucp_stream_send_nbx ucp_stream_send_nb ucp_put_nbx ucp_put_nb ucp_put_nbi ucp_put
        ucp_atomic_op_nbx ucp_atomic_fetch_nb ucp_atomic_post ucp_atomic_add32 ucp_atomic_add64
        ucp_atomic_fadd32 ucp_atomic_fadd64 ucp_atomic_swap32 ucp_atomic_swap64 ucp_atomic_cswap32
        ucp_atomic_cswap64,
    Get:
        ucp_get_nbx ucp_get_nb ucp_get_nbi ucp_get,
    Receive:
        ucp_am_recv_data_nbx ucp_stream_recv_nbx ucp_stream_recv_nb ucp_stream_recv_data_nb,
    Flush:
        ucp_ep_flush_nbx ucp_ep_flush_nb ucp_ep_flush ucp_worker_flush_nbx ucp_worker_flush_nb
        ucp_worker_flush,
    Fence:
        ucp_worker_fence,
}
