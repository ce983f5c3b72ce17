//! One HTTP/1.1 connection. It has no task of its own: it moves only while something awaits it.

use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use socket2::Socket;
use tokio::io::{AsyncRead, AsyncWrite};

/// Then Core's name is looked up again, and the certificates are read again.
const LIFETIME: Duration = Duration::from_secs(4 * 60);

/// A larger buffer would only leave the processor's cache. It also limits a reply's headers.
const READ_BYTES: usize = 128 * 1024;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub type Body = Full<Bytes>;

pub struct Connection {
    sender: http1::SendRequest<Body>,
    /// `None` once it has ended.
    engine: Option<http1::Connection<TokioIo<Box<dyn Stream>>, Body>>,
    opened: Instant,
    /// A second handle on the socket, if there was a descriptor to spare.
    socket: Option<Socket>,
    is_awaiting_reply: bool,
}

impl Connection {
    pub async fn over(stream: Box<dyn Stream>, socket: Option<Socket>) -> hyper::Result<Self> {
        let (sender, engine) =
            http1::Builder::new().max_buf_size(READ_BYTES).handshake(TokioIo::new(stream)).await?;
        let opened = Instant::now();
        Ok(Self { sender, engine: Some(engine), opened, socket, is_awaiting_reply: false })
    }

    /// False if it is old, or was closed, or has had bytes that nobody asked for. Those would
    /// pass for the next reply, and make every reply after it one beat late.
    pub async fn is_fit_for_reuse(&mut self) -> bool {
        // The runtime stood still since the last beat, so it must first look at the socket.
        tokio::task::yield_now().await;
        let mut context = Context::from_waker(Waker::noop());
        self.engine.take_if(|engine| Pin::new(engine).poll(&mut context).is_ready());
        self.engine.is_some() && self.sender.is_ready() && self.opened.elapsed() < LIFETIME
    }

    pub async fn send(&mut self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        self.is_awaiting_reply = true;
        let response = self.sender.send_request(request);
        let response = self.alongside(response).await;
        self.is_awaiting_reply = false;
        response
    }

    /// Keeps bytes flowing for `work`, which awaits a reply or its body.
    pub async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            // Dropping an engine that has ended is what tells `work` so.
            self.engine.take_if(|engine| Pin::new(engine).poll(context).is_ready());
            work.as_mut().poll(context)
        })
        .await
    }
}

impl Drop for Connection {
    /// A plain close would have the kernel go on uploading a request that was given up: it would
    /// fill a thin link, and could reach Core after a newer beat.
    fn drop(&mut self) {
        if let Some(socket) = self.socket.as_ref().filter(|_| self.is_awaiting_reply) {
            let _ = socket.set_linger(Some(Duration::ZERO));
        }
    }
}
