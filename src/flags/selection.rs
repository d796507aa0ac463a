//! The flags that choose among the discovered tests.

use floodlit_client::Grep;
use floodlit_lit_compat::pyregex::Regex;
use floodlit_lit_compat::{Order, Test};

use super::values;
use crate::Failure;

#[derive(clap::Args)]
pub struct SelectionFlags {
    /// Keep the tests whose full name matches, in any case
    #[arg(long, value_name = "REGEX", env = "LIT_FILTER", value_parser = name_pattern)]
    filter: Option<Regex>,
    /// Leave out the tests whose full name matches, in any case
    #[arg(long, value_name = "REGEX", env = "LIT_FILTER_OUT", value_parser = name_pattern)]
    filter_out: Option<Regex>,
    /// Keep the tests that failed last time
    #[arg(long)]
    pub filter_failed: bool,
    /// Keep the tests with a line that matches
    #[arg(long, value_name = "REGEX", value_parser = Grep::new, allow_hyphen_values = true)]
    pub grep: Option<Grep>,
    /// Keep the tests affected by the changes since the merge base with REV [default: the default
    /// branch]
    #[arg(long, value_name = "REV", require_equals = true)]
    pub changed: Option<Option<String>>,
    /// Keep the first N tests
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub max_tests: Option<usize>,
    /// Cut the tests into M shards, by name
    #[arg(long, value_name = "M", env = "LIT_NUM_SHARDS", value_parser = values::positive)]
    num_shards: Option<usize>,
    /// Keep shard N, from 1 to M
    #[arg(long, value_name = "N", env = "LIT_RUN_SHARD", value_parser = values::positive)]
    run_shard: Option<usize>,
    /// The order in which tests start [default: smart]
    #[arg(long)]
    order: Option<OrderName>,
    /// The same as --order=random
    #[arg(long, overrides_with = "order")]
    shuffle: bool,
    /// Does nothing: failed tests always start first
    #[arg(short, long)]
    pub incremental: bool,
    /// Exit with 0 if no test is selected
    #[arg(long)]
    pub allow_empty_runs: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OrderName {
    Lexical,
    Random,
    Smart,
}

#[derive(Clone, Copy)]
pub struct Shard {
    /// From 1.
    pub number: usize,
    pub count: usize,
}

fn name_pattern(pattern: &str) -> Result<Regex, String> {
    Regex::ignoring_case(pattern)
        .map_err(|reason| format!("invalid regular expression: '{pattern}', {reason}"))
}

impl SelectionFlags {
    pub fn order(&self) -> Order {
        match self.order {
            _ if self.shuffle => Order::Random,
            Some(OrderName::Random) => Order::Random,
            Some(OrderName::Lexical) => Order::Lexical,
            Some(OrderName::Smart) | None => Order::Smart,
        }
    }

    pub fn shard(&self) -> Result<Option<Shard>, Failure> {
        match (self.run_shard, self.num_shards) {
            (None, None) => Ok(None),
            (Some(number), Some(count)) if number <= count => Ok(Some(Shard { number, count })),
            (Some(_), Some(_)) => Err(Failure::usage(
                "--run-shard must be between 1 and --num-shards (inclusive)",
            )),
            _ => Err(Failure::usage(
                "--num-shards and --run-shard must be used together",
            )),
        }
    }

    /// A GoogleTest shard that is accepted for some of its cases then runs only those.
    pub fn accepts_name(&self, test: &Test) -> bool {
        test.apply_filters(self.filter.as_ref(), self.filter_out.as_ref())
    }
}
