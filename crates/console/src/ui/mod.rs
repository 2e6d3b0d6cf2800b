//! The parts that several pages are made of. Those that need the model or the caller are methods of `PageContext`.

pub(crate) mod backlog;
pub(crate) mod causes;
pub(crate) mod controls;
pub(crate) mod drawing;
pub(crate) mod record_names;
pub(crate) mod values;
pub(crate) mod widgets;
