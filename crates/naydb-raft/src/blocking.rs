//! Keeps the store's calls, any of which may wait for the disk, off the async threads.

use std::io;

use tokio::runtime::Handle;

/// Runs `work` to its end, even if the future is dropped meanwhile.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    runtime()?.spawn_blocking(work).await?
}

pub(crate) fn runtime() -> io::Result<Handle> {
    Handle::try_current().map_err(io::Error::other)
}
