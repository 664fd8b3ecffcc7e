//! How often equal policies are called different, in studies whose conditions share layouts.

use chanter_trials::{Analysis, Outcome, Results, Rule};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const STUDIES: usize = 10_000;
const CONDITIONS: [&str; 4] = ["standard", "dark", "cluttered", "shifted"];
const TRIALS_PER_LAYOUT: usize = 2 * CONDITIONS.len();

/// Each layout suits each policy by its own amount, under every condition. A test that took the trials for independent
/// would find far too much.
fn null_study(layouts: usize, random: &mut Pcg64) -> Vec<Outcome<'static>> {
    let mut outcomes = Vec::new();
    for layout in 0..layouts {
        let hardness = random.random_range(-0.1..0.1);
        let policies = ["a", "b"].map(|policy| (policy, random.random_range(-0.35..0.35)));
        for (condition, ease) in CONDITIONS.into_iter().zip([0.55, 0.5, 0.45, 0.45]) {
            for (policy, fit) in policies {
                let success = random.random_bool(ease + hardness + fit);
                outcomes.push(Outcome { condition, policy, layout: Some(layout), success, ..Outcome::default() });
            }
        }
    }
    outcomes
}

fn results(outcomes: &[Outcome<'static>], rule: Rule) -> Results {
    Results::of(outcomes, Analysis { rule, ..Analysis::default() })
}

fn is_found(outcomes: &[Outcome<'static>], rule: Rule) -> bool {
    results(outcomes, rule).pooled.differences[0].separated
}

fn count(name: &str, seed: u64, mut is_found: impl FnMut(&mut Pcg64) -> bool) -> usize {
    let mut random = Pcg64::seed_from_u64(seed);
    let found = (0..STUDIES).filter(|_| is_found(&mut random)).count();
    println!("{name}: {found} of {STUDIES}");
    found
}

#[test]
fn the_pooled_test_keeps_its_level_where_one_that_ignores_the_layouts_does_not() {
    assert!((200..=500).contains(&count("pooled", 1, |random| is_found(&null_study(25, random), Rule::Fixed))));
    let unclustered = count("as if independent", 1, |random| {
        let mut outcomes = null_study(25, random);
        outcomes.iter_mut().enumerate().for_each(|(index, outcome)| outcome.layout = Some(index / 2));
        is_found(&outcomes, Rule::Fixed)
    });
    assert!(unclustered > 700);
}

/// The outcomes up to the layout at which the lead, in standard errors, was greatest.
fn until_it_looks_best<'a>(outcomes: &'a [Outcome<'static>]) -> &'a [Outcome<'static>] {
    let mut best = (0.0, 1);
    let (mut total, mut squares) = (0.0_f64, 0.0_f64);
    for (index, layout) in outcomes.chunks(TRIALS_PER_LAYOUT).enumerate() {
        let lead: f64 = layout.chunks(2).map(|pair| f64::from(pair[0].success) - f64::from(pair[1].success)).sum();
        total += lead;
        squares += lead * lead;
        if total.abs() / squares.sqrt() > best.0 {
            best = (total.abs() / squares.sqrt(), index + 1);
        }
    }
    &outcomes[..best.1 * TRIALS_PER_LAYOUT]
}

#[test]
fn an_interim_report_keeps_its_level_when_it_is_made_at_the_best_moment_in_hindsight() {
    let interim =
        count("interim", 2, |random| is_found(until_it_looks_best(&null_study(100, random)), Rule::Unplanned));
    let cells = count("interim, any cell", 2, |random| {
        let results = results(until_it_looks_best(&null_study(100, random)), Rule::Unplanned);
        results.comparisons.iter().any(|comparison| comparison.result.separated)
    });
    let fixed = count("peeking", 2, |random| is_found(until_it_looks_best(&null_study(100, random)), Rule::Fixed));
    assert!(interim <= 500 && cells <= 500 && fixed > 1500);
}

#[test]
fn a_study_that_is_extended_whenever_it_has_found_nothing_keeps_its_level_over_all_its_looks() {
    let found = count("extended", 3, |random| {
        let outcomes = null_study(100, random);
        let looks = [(25, Rule::Fixed), (50, Rule::Unplanned), (100, Rule::Unplanned)];
        looks.into_iter().any(|(layouts, rule)| is_found(&outcomes[..layouts * TRIALS_PER_LAYOUT], rule))
    });
    assert!(found <= 500);
}
