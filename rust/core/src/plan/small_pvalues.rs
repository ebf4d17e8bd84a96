//! Drawing on for the p-values that an adjustment needs to be very small.
//!
//! With B arrangements no p-value is below 1 / (B + 1), so among 20,000 outcomes 9,999 can show
//! nothing after Holm's rule. The outcomes still in doubt are tested again with ten times as many.
//! Those begin with the same arrangements, so this is one sequential test, which ends as Besag and
//! Clifford's does once enough arrangements are as extreme as the data.

use crate::Result;
use crate::inference::tally::Tested;
use crate::plan::permutation::Permutation;
use crate::plan::thresholds::{DEFAULT_RESAMPLES, MAX_PERMUTATION_RESAMPLES};

/// The adjusted p-values between which more arrangements could change a finding.
const MATTERS: [f64; 2] = [0.01, 0.1];
/// The most arrangements for each outcome in the family: 100 over the level 0.05.
const CAP_PER_OUTCOME: u64 = 2000;
const CAP_OF_A_CALLBACK: u64 = 100_000;

fn is_in_doubt(Tested { verdict, exact, arrangements, .. }: &Tested) -> bool {
    let least = verdict.adjusted * (1.0 - 3.0 / verdict.hits.sqrt());
    let has_more_to_see =
        !exact && verdict.hits < 100.0 && verdict.resamples < 100.0 * arrangements;
    has_more_to_see && verdict.adjusted > MATTERS[0] && least < MATTERS[1]
}

impl Permutation {
    /// Sharpens `outcomes`. `again(test, which)` gives the results of those outcomes under `test`.
    pub(crate) fn draw_on(
        &self,
        outcomes: &mut [Option<Tested>],
        is_callback: bool,
        again: impl Fn(&Self, &[usize]) -> Result<Vec<Option<Tested>>>,
    ) -> Result<()> {
        let is_open = self.draws_on && self.resamples == DEFAULT_RESAMPLES;
        let Some(adjust) = self.adjust.filter(|adjust| is_open && !adjust.takes_maxima()) else {
            return Ok(());
        };
        let cap =
            if is_callback { CAP_OF_A_CALLBACK } else { CAP_PER_OUTCOME * outcomes.len() as u64 };
        let mut test = Self { adjust: None, keep: Some(false), ..*self };
        let mut doubtful: Vec<usize> = (0..outcomes.len()).collect();
        loop {
            doubtful.retain(|&outcome| outcomes[outcome].as_ref().is_some_and(is_in_doubt));
            if doubtful.is_empty() || test.resamples + 1 >= cap.min(MAX_PERMUTATION_RESAMPLES) {
                return Ok(());
            }
            test.resamples = (10 * test.resamples + 9).min(cap).min(MAX_PERMUTATION_RESAMPLES);
            for (&outcome, fresh) in doubtful.iter().zip(again(&test, &doubtful)?) {
                if let (Some(tested), Some(fresh)) = (&mut outcomes[outcome], fresh) {
                    (tested.verdict, tested.exact) = (fresh.verdict, fresh.exact);
                }
            }
            adjust.apply(
                outcomes.iter_mut().flatten().map(|tested| (&mut tested.verdict, 0.0)).collect(),
            );
        }
    }
}
