//! A stretch of network that a test can make go silent.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

/// Passes connections on to a port on loopback.
pub struct Relay {
    pub port: u16,
    is_silent: Arc<AtomicBool>,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let relay = Self {
            port: listener.local_addr().expect("the port is bound").port(),
            is_silent: Arc::default(),
        };
        let is_silent = relay.is_silent.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let ends = [near, TcpStream::connect(("127.0.0.1", target)).expect("the server is up")]
                    .map(Arc::new);
                for (from, to) in [(0, 1), (1, 0)] {
                    let (from, to, is_silent) = (ends[from].clone(), ends[to].clone(), is_silent.clone());
                    thread::spawn(move || (pass_on(&from, &to, &is_silent), to.shutdown(Shutdown::Both)));
                }
            }
        });
        relay
    }

    /// From now on its connections stay open, and nothing gets through.
    pub fn go_silent(&self) {
        self.is_silent.store(true, Ordering::SeqCst);
    }
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream, is_silent: &AtomicBool) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = [0; 8192];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            _ if is_silent.load(Ordering::SeqCst) => {}
            length => to.write_all(&buffer[..length])?,
        }
    }
}
