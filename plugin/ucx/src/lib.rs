//! `libroctap_ucx.so`: preloaded, it stands between a program and UCP, and hands calls and
//! completions to `libroctap.so`.
//!
//! It keeps nothing per request, takes no lock, and loads nothing until UCX is called. It needs no
//! UCX to build.

#![expect(unsafe_code, reason = "every function here is a C boundary")]

mod abi;
mod call;
mod callbacks;
mod functions;
mod link;
mod thread;
