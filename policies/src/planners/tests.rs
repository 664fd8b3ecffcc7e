use super::*;

const SEARCHES: [Planner; 4] = [Planner::Guarded, Planner::Cem, Planner::ActorCem, Planner::Mppi];

/// Actions of two numbers, each within `limit`.
struct Analytic<F> {
    cost: F,
    length: usize,
    limit: f32,
    least_scored: f32,
}

impl<F: Fn(&[f32]) -> f32> Analytic<F> {
    fn new(length: usize, limit: f32, cost: F) -> Self {
        Self { cost, length, limit, least_scored: f32::INFINITY }
    }
}

impl<F: Fn(&[f32]) -> f32> Problem for Analytic<F> {
    fn action_size(&self) -> usize {
        2
    }

    fn clip(&self, plan: &mut [f32]) {
        plan.iter_mut().for_each(|value| *value = value.clamp(-self.limit, self.limit));
    }

    fn costs(&mut self, plans: &[f32]) -> Result<Vec<f32>, PolicyError> {
        assert!(plans.iter().all(|value| value.abs() <= self.limit), "a plan was scored before it was clipped");
        let costs = Vec::from_iter(plans.chunks(self.length).map(&self.cost));
        self.least_scored = costs.iter().copied().fold(self.least_scored, f32::min);
        Ok(costs)
    }
}

/// A point that adds up three actions pays for missing (2, -1) and for effort. Each action is then best at a quarter
/// of the way, or at the limit if that is less.
fn steering(plan: &[f32]) -> f32 {
    let missed = |axis: usize, goal: f32| (plan.iter().skip(axis).step_by(2).sum::<f32>() - goal).powi(2);
    missed(0, 2.0) + missed(1, -1.0) + plan.iter().map(|value| value * value).sum::<f32>()
}

#[test]
fn each_planner_finds_the_known_optimum_with_and_without_a_limit_in_the_way() {
    for (planner, seed) in SEARCHES.into_iter().flat_map(|planner| (0..5).map(move |seed| (planner, seed))) {
        for (limit, optimum) in [(5.0, [0.5, -0.25]), (0.3, [0.3, -0.25])] {
            let search = Search { rounds: 15, ..Search::of(planner) };
            let found = search.run(&mut Analytic::new(6, limit, steering), &[0.2, 0.0].repeat(3), seed, None).unwrap();
            let errors = found.plan.iter().zip(optimum.repeat(3)).map(|(found, best)| (found - best).abs());
            // MPPI's noise never narrows, so its mean keeps a sampling error.
            let allowed = if planner == Planner::Mppi { 0.15 } else { 0.03 };
            assert!(errors.fold(0.0, f32::max) < allowed, "{planner:?}, seed {seed}: {:?}", found.plan);
        }
    }
}

#[test]
fn guarded_a_never_costs_more_than_the_plan_it_was_given() {
    let mut improved = 0;
    for seed in 0..500 {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let mut numbers = |scale: f32| Vec::from_iter((0..10).map(|_| scale * random.random_range(-1.0..1.0)));
        let (start, pitches, pull) = (numbers(2.0), numbers(30.0), numbers(50.0)[0].max(0.0));
        // Rugged, and half the time with a narrow well at the start.
        let cost = |plan: &[f32]| {
            let terms = plan.iter().zip(&pitches).zip(&start);
            terms.map(|((value, pitch), start)| (value * pitch).sin() + pull * (value - start).abs()).sum::<f32>()
        };
        let (mut problem, mut direct) = (Analytic::new(10, 1.8, cost), start.clone());
        let deadline = (seed % 3 == 0).then(Instant::now);
        let found = Search::of(Planner::Guarded).run(&mut problem, &start, seed, deadline).unwrap();
        problem.clip(&mut direct);
        assert_eq!((found.cost, found.start_cost), (Some(cost(&found.plan)), cost(&direct)));
        assert!(cost(&found.plan) <= cost(&direct), "seed {seed}");
        improved += u32::from(cost(&found.plan) < cost(&direct));
    }
    assert!((100..450).contains(&improved), "{improved}");
}

#[test]
fn at_a_deadline_the_cheapest_plan_so_far_is_returned() {
    for planner in SEARCHES {
        let mut problem = Analytic::new(6, 5.0, steering);
        let found = Search::of(planner).run(&mut problem, &[0.0; 6], 1, Some(Instant::now())).unwrap();
        assert_eq!((found.rounds, steering(&found.plan)), (1, problem.least_scored));
    }
}

#[test]
fn the_seed_decides_the_plan() {
    for planner in SEARCHES {
        let search = Search { rounds: 2, ..Search::of(planner) };
        let plan = |seed| search.run(&mut Analytic::new(6, 5.0, steering), &[0.0; 6], seed, None).unwrap().plan;
        assert_eq!(plan(1), plan(1));
        assert_ne!(plan(1), plan(2));
    }
}

#[test]
fn a_cost_that_is_not_finite_is_an_error() {
    for planner in SEARCHES {
        let mut problem = Analytic::new(6, 5.0, |plan: &[f32]| plan[0].sqrt());
        assert!(Search::of(planner).run(&mut problem, &[0.0; 6], 1, None).unwrap_err().to_string().contains("NaN"));
    }
}
