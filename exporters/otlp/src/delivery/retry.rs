//! When to try again, as the OTLP specification says. No I/O.

use std::time::{Duration, SystemTime};

use tonic::Code;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
/// A collector that asks for a longer rest is asked again after this one.
const LONGEST_REST: Duration = Duration::from_mins(5);

/// What a failure means for the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Advice {
    /// The same request would fail again.
    GiveUp,
    /// The collector cannot be reached.
    Reconnect,
    /// It is busy, and may have said for how long.
    Wait(Option<Duration>),
}

impl Advice {
    pub(super) fn for_http(status: u16, retry_after: Option<&str>, now: SystemTime) -> Self {
        let rest = |text: &str| match text.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
        };
        match status {
            429 | 502..=504 => Self::Wait(retry_after.and_then(rest)),
            _ => Self::GiveUp,
        }
    }

    pub(super) fn for_grpc(code: Code, retry_delay: Option<Duration>) -> Self {
        match code {
            Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::OutOfRange
            | Code::Unavailable
            | Code::DataLoss => Self::Wait(retry_delay),
            Code::ResourceExhausted if retry_delay.is_some() => Self::Wait(retry_delay),
            _ => Self::GiveUp,
        }
    }

    /// The rest that the collector asked for.
    pub(super) fn rest(self) -> Option<Duration> {
        match self {
            Self::Wait(Some(rest)) => Some(rest.min(LONGEST_REST)),
            _ => None,
        }
    }

    /// The pause after `retries` earlier ones. `random` spreads the ranks of a job apart.
    pub(super) fn delay(self, retries: u32, random: u8) -> Duration {
        let backoff = (FIRST_DELAY * (1 << retries.min(8))).min(LONGEST_DELAY);
        self.rest().unwrap_or(backoff / 2) + backoff / 2 * u32::from(random.max(32)) / 255
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn http_retries_four_statuses() {
        let retried = |&status: &u16| {
            Advice::for_http(status, Some("1"), SystemTime::UNIX_EPOCH) != Advice::GiveUp
        };
        assert_eq!((300..600).filter(retried).collect::<Vec<_>>(), [429, 502, 503, 504]);
    }

    #[test]
    fn retry_after_holds_seconds_or_a_date() {
        let rest = |text| Advice::for_http(429, Some(text), SystemTime::UNIX_EPOCH).rest();
        assert_eq!(rest("7"), Some(Duration::from_secs(7)));
        assert_eq!(rest("Thu, 01 Jan 1970 00:00:09 GMT"), Some(Duration::from_secs(9)));
        assert_eq!(rest("18446744073709551615"), Some(LONGEST_REST));
        assert_eq!(rest("soon"), None);
    }

    #[test]
    fn an_exhausted_collector_is_retried_only_if_it_says_when() {
        let delay = Some(Duration::from_secs(2));
        assert_eq!(Advice::for_grpc(Code::ResourceExhausted, None), Advice::GiveUp);
        assert_eq!(Advice::for_grpc(Code::ResourceExhausted, delay), Advice::Wait(delay));
        assert!(Advice::Wait(delay).delay(0, 0) >= Duration::from_secs(2));
    }

    #[test]
    fn delays_double_up_to_a_limit() {
        let delays = [0, 1, 2, 99].map(|retries| Advice::Reconnect.delay(retries, 255).as_millis());
        assert_eq!(delays, [100, 200, 400, 3000]);
    }
}
