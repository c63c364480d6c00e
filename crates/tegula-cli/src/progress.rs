//! Progress of long work, on standard error.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::terminal;

/// Work that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);
const BAR_PERIOD: Duration = Duration::from_millis(200);
const LINE_DELAY: Duration = Duration::from_secs(2);
const LINE_PERIOD: Duration = Duration::from_secs(5);

/// Bytes to move between two updates.
pub(crate) const CHUNK_BYTES: usize = 1 << 22;

/// Shows, until it is dropped, that work goes on: as a bar on a terminal, and otherwise as occasional lines.
pub(crate) struct Progress {
    bar: ProgressBar,
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Work of a known amount, in any unit.
    pub(crate) fn counted(activity: String, total: usize) -> Self {
        Self::start(activity, Some(total as u64), "{bar:24} {percent:>3}% {elapsed:>4}  {wide_msg}")
    }

    /// Work that cannot say how far it is.
    pub(crate) fn open_ended(activity: String) -> Self {
        Self::start(activity, None, "{spinner} {elapsed:>4}  {wide_msg}")
    }

    fn start(activity: String, total: Option<u64>, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates above are valid");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style).with_message(activity);
        let (stop, stopped) = mpsc::channel();
        let watched = bar.clone();
        // Without a thread to spare, the work goes on unseen.
        let thread = thread::Builder::new().spawn(move || watch(&watched, &stopped)).ok();
        Self { bar, watcher: thread.map(|thread| (stop, thread)) }
    }

    pub(crate) fn advance(&self, amount: usize) {
        self.bar.inc(amount as u64);
    }

    pub(crate) fn set_activity(&self, activity: String) {
        self.bar.set_message(activity);
    }

    /// Takes the bar off the screen while `print` runs.
    pub(crate) fn suspend<R>(&self, print: impl FnOnce() -> R) -> R {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.watcher.take() {
            drop(stop);
            thread.join().ok();
        }
        self.bar.finish_and_clear();
    }
}

fn watch(bar: &ProgressBar, stopped: &Receiver<()>) {
    let goes_on_after = |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    if io::stderr().is_terminal() && !ProgressDrawTarget::stderr().is_hidden() {
        if goes_on_after(BAR_DELAY) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            while goes_on_after(BAR_PERIOD) {
                bar.tick();
            }
        }
        return;
    }
    let mut wait = LINE_DELAY;
    while goes_on_after(wait) {
        let share = bar.length().map(|total| format!("{}%, ", bar.position() * 100 / total.max(1)));
        let seconds = bar.elapsed().as_secs();
        terminal::remark(format_args!("{} ({}{seconds} s)", bar.message(), share.unwrap_or_default()));
        wait = LINE_PERIOD;
    }
}
