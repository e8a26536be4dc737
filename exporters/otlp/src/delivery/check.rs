//! Trying a collector's address, protocol, TLS and headers without sending it data.

use super::{Delivery, Request, Signal, endpoint};
use crate::variables::Variables;
use crate::{Error, Lookup};

/// Sends an empty request for each signal that is on and has its endpoint set, and returns what
/// went wrong; `None` if there is no such signal.
pub fn check_collector(lookup: Lookup<'_>) -> Result<Option<Vec<String>>, Error> {
    let variables = &mut Variables::new(lookup);
    let mut signals = Signal::turned_on(variables);
    signals.retain(|&signal| endpoint::setting(variables, signal, "ENDPOINT").is_some());
    if signals.is_empty() {
        return Ok(None);
    }
    let mut delivery = Delivery::without_file(&signals, variables)?;
    signals.into_iter().for_each(|signal| delivery.post(Request::empty(signal)));
    Ok(Some(delivery.finish().messages))
}
