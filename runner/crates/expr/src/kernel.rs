//! The code behind one operator or function: a batch of arguments in, a batch of results out.
//!
//! The helpers of [`Call`] that take a closure are always inlined, so that the closure and the loop
//! around it compile as one, with the instructions that `vectorized!` has enabled.

use std::any::Any;
use std::cell::{Cell, OnceCell};

use bumpalo::Bump;
use mrrun_core::error::{Error, Result};
use mrrun_core::value::{Column, ColumnBuilder, Fault, Gap, Scalar, Values};

use crate::items::LONG_TEXT_BYTES;
use crate::{BatchMemory, Environment};

/// A batch of texts up to this length is small, and needs no account.
const SHORT_TEXT_BYTES: usize = 128;
/// No function makes a longer text.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 20;
pub(super) const TOO_LONG: NoValue = NoValue::Bad("would give a text of more than 64 MiB");

/// The row of the batch at which a run failed, for the caller to put a file and line to.
pub type FailedRow = Cell<Option<usize>>;

pub trait Kernel: Any + Send + Sync {
    /// A bad value is a gap in the column. An error fails the whole run.
    fn run<'a>(&mut self, call: &Call<'a>) -> Result<Column<'a>>;

    /// A copy for one thread, which may keep caches and scratch space in it.
    fn fork(&self) -> Box<dyn Kernel>;

    /// Whether running it twice on a row shows, as it does in a plugin's counters.
    fn counts_calls(&self) -> bool {
        false
    }
}

/// A closure or function that is a kernel. It cannot fail the run.
pub trait KernelFn: for<'a> FnMut(&Call<'a>) -> Column<'a> + Clone + Send + Sync + 'static {}

impl<F> KernelFn for F where
    F: for<'a> FnMut(&Call<'a>) -> Column<'a> + Clone + Send + Sync + 'static
{
}

impl<F: KernelFn> Kernel for F {
    fn run<'a>(&mut self, call: &Call<'a>) -> Result<Column<'a>> {
        Ok(self(call))
    }

    fn fork(&self) -> Box<dyn Kernel> {
        Box::new(self.clone())
    }
}

pub fn kernel(run: impl KernelFn) -> Box<dyn Kernel> {
    Box::new(run)
}

/// What a kernel is given for one batch.
pub struct Call<'a> {
    /// Each has `rows` rows, of the type that the kernel was bound with.
    pub args: &'a [Column<'a>],
    pub rows: usize,
    /// Holds the result, until the batch is done.
    pub arena: &'a Bump,
    /// The expression, as the subject of its faults.
    pub label: &'a str,
    pub environment: &'a Environment,
    /// A kernel that fails the run leaves the row here.
    pub failed_row: &'a FailedRow,
    pub(super) memory: &'a BatchMemory,
    /// Set if memory was refused. It stands in place of whatever the kernel returns.
    pub(super) refusal: OnceCell<Error>,
}

/// Why a kernel has no result for a row.
#[derive(Clone, Copy)]
pub enum NoValue {
    Null,
    /// Completes a sentence about the first argument, if that is text.
    Bad(&'static str),
}

impl From<&'static str> for NoValue {
    #[inline]
    fn from(problem: &'static str) -> Self {
        Self::Bad(problem)
    }
}

impl<'a> Call<'a> {
    /// An argument's values, with placeholders where it has gaps.
    pub fn arg<T: Scalar<'a>>(&self, index: usize) -> &'a [T] {
        self.args[index].slice(self.arena)
    }

    /// As [`Self::arg`], for an argument that a call may leave out.
    pub fn optional_arg<T: Scalar<'a>>(&self, index: usize) -> Option<&'a [T]> {
        self.args.get(index).map(|arg| arg.slice(self.arena))
    }

    #[inline]
    pub fn texts(&self, index: usize) -> &'a [&'a [u8]] {
        self.arg(index)
    }

    /// Copies text into the batch's arena.
    #[inline(always)]
    pub fn keep(&self, text: &[u8]) -> &'a [u8] {
        self.arena.alloc_slice_copy(text)
    }

    /// As `keep`, for a text that was built in a buffer and may be long.
    #[inline(always)]
    pub fn keep_built(&self, text: &[u8]) -> Result<&'a [u8], NoValue> {
        if text.len() > SHORT_TEXT_BYTES {
            self.make_room(2 * text.len())?;
            self.reserve(text.len())?;
        }
        Ok(self.keep(text))
    }

    /// Comes before a kernel puts long texts, or the items of lists, into the arena. After an
    /// error it may return anything, and should do so soon.
    pub fn reserve(&self, bytes: usize) -> Result<(), NoValue> {
        self.ask(|memory| memory.reserve(bytes))
    }

    /// As `reserve`, for what the kernel holds only while it works on one row.
    pub fn make_room(&self, bytes: usize) -> Result<(), NoValue> {
        self.ask(|memory| memory.reserve_briefly(bytes))
    }

    fn ask(&self, request: impl FnOnce(&BatchMemory) -> Result<()>) -> Result<(), NoValue> {
        if self.refusal.get().is_some() {
            return Err(NoValue::Null);
        }
        request(self.memory).map_err(|error| {
            self.refusal.get_or_init(|| error);
            NoValue::Null
        })
    }

    /// Comes before a text that is being built grows to this length.
    #[inline(always)]
    pub fn allow_text(&self, bytes: usize) -> Result<(), NoValue> {
        if bytes <= LONG_TEXT_BYTES {
            return Ok(());
        }
        if bytes > MAX_TEXT_BYTES {
            return Err(TOO_LONG);
        }
        self.make_room(bytes)
    }

    /// What a kernel returns once memory was refused.
    pub fn abandon(&self) -> Column<'a> {
        Column::of::<bool>(&[], self.arena)
    }

    /// For each row, the first fault among the arguments, or else a null among them.
    pub fn gaps(&self) -> Option<&'a [Option<Gap<'a>>]> {
        let gaps_by_arg = self.args.iter().filter_map(|arg| arg.gaps);
        gaps_by_arg.reduce(|earlier, later| {
            let merged =
                earlier
                    .iter()
                    .zip(later)
                    .map(|(&earlier, &later)| match (earlier, later) {
                        (Some(Gap::Fault(_)), _) | (_, None) => earlier,
                        _ => later,
                    });
            self.arena.alloc_slice_fill_iter(merged)
        })
    }

    /// A result that has the arguments' gaps.
    #[inline]
    pub fn with_argument_gaps(&self, values: Values<'a>) -> Column<'a> {
        Column {
            values,
            gaps: self.gaps(),
        }
    }

    /// A condition that is cheap enough to test on the placeholders of gaps too.
    #[inline(always)]
    pub fn test(&self, test: impl FnMut(usize) -> bool) -> Column<'a> {
        let truths = self.arena.alloc_slice_fill_with(self.rows, test);
        self.with_argument_gaps(Values::Bool(truths))
    }

    /// Computes each row in which every argument has a value.
    #[inline(always)]
    pub fn map<T: Scalar<'a>>(
        &self,
        mut compute: impl FnMut(usize) -> Result<T, NoValue>,
    ) -> Column<'a> {
        let gaps = self.gaps();
        let mut column = ColumnBuilder::new(self.rows, self.arena);
        for row in 0..self.rows {
            column.push(match gaps.and_then(|gaps| gaps[row]) {
                Some(gap) => Err(gap),
                None => compute(row).map_err(|miss| self.gap(row, miss)),
            });
        }
        column.finish()
    }

    /// As `map`, over the first argument.
    #[inline(always)]
    pub fn map_first<A: Scalar<'a>, T: Scalar<'a>>(
        &self,
        mut compute: impl FnMut(A) -> Result<T, NoValue>,
    ) -> Column<'a> {
        let values = self.arg::<A>(0);
        self.map(
            #[inline(always)]
            |row| compute(values[row]),
        )
    }

    /// As `map`, for text that is written piece by piece.
    #[inline(always)]
    pub fn write(
        &self,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), NoValue>,
    ) -> Column<'a> {
        let mut text = Vec::new();
        self.map(|row| {
            text.clear();
            write(row, &mut text)?;
            self.keep_built(&text)
        })
    }

    /// The gap for a row that has no result. A fault names the expression and shows its text.
    #[cold]
    pub fn gap(&self, row: usize, miss: NoValue) -> Gap<'a> {
        let NoValue::Bad(problem) = miss else {
            return Gap::Null;
        };
        let value = match self.args.first().map(|arg| arg.values) {
            Some(Values::Text(texts)) => Some(texts[row]),
            _ => None,
        };
        Gap::Fault(self.arena.alloc(Fault {
            subject: self.label,
            value,
            problem,
        }))
    }
}
