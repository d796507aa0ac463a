//! Joining the small requests of many tests into few calls.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

const LINGER: Duration = Duration::from_millis(4);
const CALLS_AT_ONCE: usize = 4;

type Call<T, R> = dyn Fn(Vec<T>) -> Pin<Box<dyn Future<Output = R> + Send>> + Send + Sync;

pub(crate) struct Gather<T, R> {
    /// The items of the next call, and the way to its answer.
    open: Mutex<Option<(Vec<T>, Ticket<R>)>>,
    turns: Semaphore,
    call: Box<Call<T, R>>,
}

pub(crate) struct Ticket<R>(watch::Receiver<Option<Arc<R>>>);

impl<R> Clone for Ticket<R> {
    fn clone(&self) -> Self {
        Ticket(self.0.clone())
    }
}

impl<R> Ticket<R> {
    /// Of the whole call. `None` if it was abandoned.
    pub async fn answer(mut self) -> Option<Arc<R>> {
        self.0.wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl<T: Send + 'static, R: Send + Sync + 'static> Gather<T, R> {
    pub fn new<F>(call: impl Fn(Vec<T>) -> F + Send + Sync + 'static) -> Arc<Self>
    where
        F: Future<Output = R> + Send + 'static,
    {
        Arc::new(Gather {
            open: Mutex::new(None),
            turns: Semaphore::new(CALLS_AT_ONCE),
            call: Box::new(move |items| Box::pin(call(items))),
        })
    }

    pub fn add(self: &Arc<Self>, item: T) -> Ticket<R> {
        let mut open = self.open.lock();
        let (items, ticket) = open.get_or_insert_with(|| {
            let (answer, ticket) = watch::channel(None);
            let gather = Arc::clone(self);
            tokio::spawn(async move {
                tokio::time::sleep(LINGER).await;
                let _turn = gather.turns.acquire().await;
                let items = gather.open.lock().take().map(|(items, _)| items);
                let answered = (gather.call)(items.unwrap_or_default()).await;
                answer.send_replace(Some(Arc::new(answered)));
            });
            (Vec::new(), Ticket(ticket))
        });
        items.push(item);
        ticket.clone()
    }
}
