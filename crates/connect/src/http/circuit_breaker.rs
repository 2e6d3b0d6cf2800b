//! Stops a flow when so many calls have failed that the trouble must be with the system, and not with single
//! records.

use super::transport::Response;
use crate::Fault;

/// After this many calls in a row without a good answer, the system is taken to be down.
const MAX_UNANSWERED: usize = 10;
/// This limit is higher, because restricted records often come together, and a 403 costs only one quick call.
const MAX_FORBIDDEN: usize = 50;

#[derive(Default)]
pub(super) struct CircuitBreaker {
    unanswered: usize,
    forbidden: usize,
    /// How many of the writes have failed in an earlier run. They raise the limit on 403s.
    pub expected: usize,
    /// Some write has succeeded, so a 403 is about its record rather than the credentials.
    may_write: bool,
}

impl CircuitBreaker {
    pub fn note_fault(&mut self, fault: &Fault) {
        self.unanswered += usize::from(matches!(fault, Fault::Unanswered(..)));
    }

    /// Records the answer to a write. The caller leaves out answers that may be a proxy's.
    pub fn note_answer(&mut self, response: &Response) {
        self.unanswered = 0;
        self.may_write |= response.is_success();
        self.forbidden += usize::from(response.status == 403);
    }

    /// Fails if a limit has been reached. The count then starts again, so that the same few records cannot
    /// stop all those that follow them.
    pub fn check(&mut self) -> Result<(), Fault> {
        if self.unanswered >= MAX_UNANSWERED {
            self.unanswered = 0;
            return Err(Fault::Stopped(format!(
                "{MAX_UNANSWERED} calls running had no good answer. The rest wait for the next run"
            )));
        }
        if self.forbidden >= MAX_FORBIDDEN + self.expected && !self.may_write {
            self.forbidden = 0;
            return Err(Fault::Stopped(format!(
                "{MAX_FORBIDDEN} writes were answered with 403, and none was taken. Check the connection's auth"
            )));
        }
        Ok(())
    }
}
