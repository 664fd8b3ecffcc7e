//! When to go on from one goal image to the next. A world model's goals may lie only seconds ahead.

use serde::{Deserialize, Serialize};

use super::Latent;
use super::model::squared_distance;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Switching {
    /// A subgoal is reached once the latent's distance from it is this share of what it was when its turn came.
    pub share: f32,
    /// Or it is given up after this long.
    pub ticks: u64,
}

/// The subgoals, and then the goal.
pub(super) struct Route {
    latents: Vec<Latent>,
    pub current: usize,
    /// The tick at which its turn came, and the distance then.
    began: Option<(u64, f32)>,
}

impl Route {
    pub fn new(latents: Vec<Latent>) -> Self {
        Self { latents, current: 0, began: None }
    }

    pub fn has_subgoals(&self) -> bool {
        self.latents.len() > 1
    }

    /// The latent to aim for. Only the last goal is never left.
    pub fn aim(&mut self, now: &[f32], tick: u64, rule: Switching) -> &[f32] {
        let distance = |route: &Self| squared_distance(now, &route.latents[route.current]).sqrt();
        let here = distance(self);
        let (since, first) = *self.began.get_or_insert((tick, here));
        if self.current + 1 < self.latents.len()
            && (here <= rule.share * first || tick.saturating_sub(since) >= rule.ticks)
        {
            self.current += 1;
            self.began = Some((tick, distance(self)));
        }
        &self.latents[self.current]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subgoal_is_left_when_it_is_near_or_overdue_and_the_goal_never() {
        let (mut route, rule) =
            (Route::new(vec![vec![10.0], vec![20.0], vec![30.0]]), Switching { share: 0.3, ticks: 35 });
        let steps =
            [(0, 0.0, 10.0), (1, 6.9, 10.0), (2, 7.1, 20.0), (36, 8.0, 20.0), (37, 8.0, 30.0), (99, 30.0, 30.0)];
        for (tick, at, aim) in steps {
            assert_eq!(route.aim(&[at], tick, rule), [aim], "at tick {tick}");
        }
    }
}
