//! Carries calls from the engine's threads to one event loop, without the GIL.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Makes a Python function and its arguments, once the loop's thread is there to call it.
type Letter = Box<dyn for<'py> FnOnce(Python<'py>) -> PyResult<Call<'py>> + Send>;

type Call<'py> = (Bound<'py, PyAny>, Bound<'py, PyTuple>);

struct Shared {
    queue: Mutex<Queue>,
    reader: UnixStream,
    writer: UnixStream,
}

#[derive(Default)]
struct Queue {
    letters: VecDeque<Letter>,
    /// Whether the socket holds its one byte, which keeps the loop awake.
    is_signalled: bool,
}

/// The loop's end. The loop watches its socket, and is its only owner, so it closes with the loop.
#[pyclass(frozen, module = "handover._native")]
pub struct Mailbox(Arc<Shared>);

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        let queue = Mutex::default();
        Ok(Self(Arc::new(Shared {
            queue,
            reader,
            writer,
        })))
    }

    /// Returns the socket, which is readable while there may be letters.
    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    fn address(&self) -> Address {
        Address(Arc::downgrade(&self.0))
    }

    /// Returns the next function to call, with its arguments.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<Call<'py>>> {
        let mut queue = self.0.queue.lock();
        if let Some(letter) = queue.letters.pop_front() {
            drop(queue);
            return letter(py).map(Some);
        }

        if queue.is_signalled {
            queue.is_signalled = false;
            (&self.0.reader).read_exact(&mut [0])?;
        }
        Ok(None)
    }
}

/// The engine's end of a [`Mailbox`].
#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "handover._native")]
pub struct Address(Weak<Shared>);

impl Address {
    /// Has the loop call a method of `receiver`. Returns `false` if the loop is gone.
    pub fn post<A>(&self, receiver: &Arc<Py<PyAny>>, method: &'static str, arguments: A) -> bool
    where
        A: for<'py> IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr> + Send + 'static,
    {
        let Some(shared) = self.0.upgrade() else {
            return false;
        };
        let receiver = Arc::clone(receiver);
        let letter: Letter = Box::new(move |py| {
            let method = receiver.bind(py).getattr(method)?;
            Ok((method, arguments.into_pyobject(py)?))
        });

        let mut queue = shared.queue.lock();
        queue.letters.push_back(letter);
        if !queue.is_signalled {
            queue.is_signalled = (&shared.writer).write_all(&[0]).is_ok();
        }
        true
    }
}
