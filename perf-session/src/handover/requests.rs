//! What a stage wants done that is not its own job. Whoever runs the stage sees to it.

use crate::handover::message::Message;
use crate::summary::Notice;

#[derive(Debug)]
pub(crate) enum Request {
    /// All lanes should drain their rings now.
    Pass,
    /// They should also say whose samples the overwrite rings hold.
    Scan,
    ScanIsDone,
    /// For the coordinator.
    Tell(Message),
}

/// In the order in which they were made.
#[derive(Debug, Default)]
pub(crate) struct Requests(Vec<Request>);

impl Requests {
    pub(crate) fn push(&mut self, request: Request) {
        self.0.push(request);
    }

    pub(crate) fn tell(&mut self, message: Message) {
        self.push(Request::Tell(message));
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.tell(Message::Notice(Notice::Warning(text)));
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Request> {
        self.0.drain(..)
    }
}
