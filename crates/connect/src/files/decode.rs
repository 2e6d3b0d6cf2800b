//! Decodes bytes into a window of text that moves through the input, and keeps count of its line.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use super::{Encoding, ReadError, ReadErrorKind};

const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct TextStream<'a> {
    bytes: Box<dyn Read + Send + 'a>,
    decoder: Decoder,
    chunk: Vec<u8>,
    text: String,
    start: usize,
    position: Position,
    rest: Rest,
}

/// What follows the window. A decoding error waits here, so that all the text before it is still read.
enum Rest {
    More,
    Nothing,
    Fault(ReadError),
}

#[derive(Clone, Copy)]
struct Position {
    line: u64,
    after_carriage_return: bool,
}

impl Position {
    fn after(mut self, text: &[u8]) -> Self {
        for at in memchr::memchr2_iter(b'\r', b'\n', text) {
            let follows_return = if at == 0 { self.after_carriage_return } else { text[at - 1] == b'\r' };
            self.line += u64::from(text[at] == b'\r' || !follows_return);
        }
        if let Some(&last) = text.last() {
            self.after_carriage_return = last == b'\r';
        }
        self
    }
}

impl<'a> TextStream<'a> {
    pub fn new(bytes: Box<dyn Read + Send + 'a>, encoding: Option<Encoding>) -> Self {
        Self {
            bytes,
            decoder: encoding.map_or(UTF_8, |encoding| encoding.0).new_decoder(),
            chunk: Vec::new(),
            text: String::new(),
            start: 0,
            position: Position { line: 1, after_carriage_return: false },
            rest: Rest::More,
        }
    }

    pub fn window(&self) -> &str {
        &self.text[self.start..]
    }

    /// The line on which the window starts.
    pub fn line(&self) -> u64 {
        self.position.line
    }

    pub fn line_at(&self, offset: usize) -> u64 {
        self.position.after(&self.window().as_bytes()[..offset]).line
    }

    /// Whether the window holds all that is left.
    pub fn is_complete(&self) -> bool {
        matches!(self.rest, Rest::Nothing)
    }

    pub fn advance(&mut self, bytes: usize) {
        self.position = self.position.after(&self.window().as_bytes()[..bytes]);
        self.start += bytes;
    }

    /// Reads more text into the window. Returns false if the input had ended already.
    pub fn extend(&mut self) -> Result<bool, ReadError> {
        match &self.rest {
            Rest::More => {}
            Rest::Nothing => return Ok(false),
            Rest::Fault(error) => return Err(error.clone()),
        }
        self.text.drain(..self.start);
        self.start = 0;
        self.chunk.clear();
        // A parser starts a long entity again after each extension. Doubling the window keeps the total work
        // linear.
        let wanted = CHUNK_BYTES.max(self.text.len());
        let outcome = (&mut self.bytes).take(wanted as u64).read_to_end(&mut self.chunk);
        let last = matches!(outcome, Ok(count) if count < wanted);
        let room = self.decoder.max_utf8_buffer_length_without_replacement(self.chunk.len());
        self.text.reserve(room.unwrap_or(wanted));
        let (decoded, _) =
            self.decoder.decode_to_string_without_replacement(&self.chunk, &mut self.text, last);
        self.rest = match (decoded, outcome) {
            (DecoderResult::InputEmpty, Ok(_)) if last => Rest::Nothing,
            (DecoderResult::InputEmpty, Ok(_)) => Rest::More,
            (DecoderResult::InputEmpty, Err(error)) => self.fault(error.into()),
            _ => self.fault(undecodable(self.decoder.encoding().name())),
        };
        Ok(true)
    }

    fn fault(&self, error: ReadError) -> Rest {
        Rest::Fault(error.at(self.line_at(self.window().len())))
    }

    /// Moves to the next character that is not white space.
    pub fn skip_space(&mut self) -> Result<Option<char>, ReadError> {
        loop {
            // Files that were joined end to end have a byte-order mark at each seam.
            let rest = self.window().trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let next = rest.chars().next();
            self.advance(self.window().len() - rest.len());
            if next.is_some() || !self.extend()? {
                return Ok(next);
            }
        }
    }
}

fn undecodable(encoding: &str) -> ReadError {
    ReadError::new(
        ReadErrorKind::Undecodable,
        format!("the text is not valid {encoding}"),
        "Save the file as UTF-8, or name its encoding, as in --encoding windows-1252",
    )
}
