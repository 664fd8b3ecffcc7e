//! Markers on the live image, by which an operator gives every policy the same layout.

use chanter_console::Marker;
use chanter_input::BadInput;
use chanter_runtime::kinematics::Mount;
use chanter_runtime::seed;

use crate::Result;
use crate::attempt::TrialSetup;

/// Room for the open gripper between two objects, m.
const APART: f64 = 0.1;
const TRIES: u64 = 10_000;

/// Each object's name and place on the table. They depend only on the task, the study's seed and the layout.
pub fn places<'a>(setup: &TrialSetup<'a>) -> Result<Vec<(&'a String, [f64; 2])>, BadInput> {
    let TrialSetup { task_name: name, task, .. } = *setup;
    let [least_x, least_y, most_x, most_y] = task.area;
    let own = seed::derive(setup.seed(), name, 0);
    let share = |attempt, index: usize| {
        (seed::derive(seed::derive(own, "try", attempt), "share", index as u64) >> 11) as f64 / (1u64 << 53) as f64
    };
    let draw = |attempt| {
        let place = |index: usize| {
            [
                least_x + (most_x - least_x) * share(attempt, 2 * index),
                least_y + (most_y - least_y) * share(attempt, 2 * index + 1),
            ]
        };
        Vec::from_iter(task.objects.iter().enumerate().map(|(index, object)| (object, place(index))))
    };
    let is_spread = |places: &Vec<(_, [f64; 2])>| {
        places
            .iter()
            .enumerate()
            .all(|(index, (_, a))| places[..index].iter().all(|(_, b)| (a[0] - b[0]).hypot(a[1] - b[1]) >= APART))
    };
    (0..TRIES).map(draw).find(is_spread).ok_or_else(|| {
        BadInput(format!(
            "the {} objects of the task `{name}` do not fit {APART} m apart in its area. Widen it",
            task.objects.len()
        ))
    })
}

/// The objects' places on each calibrated camera that does not move with the arm.
pub fn markers(setup: &TrialSetup) -> Result<Vec<Marker>, BadInput> {
    let launch = setup.launch;
    let places = places(setup)?;
    let calibrated =
        launch.calibration.iter().chain(&launch.real_calibration).flat_map(|stored| &stored.calibration.cameras);
    let fixed = Vec::from_iter(
        calibrated
            .filter(|(_, camera)| camera.mount == Mount::Base)
            .filter_map(|(name, camera)| Some((launch.cameras.get_index_of(name)?, camera))),
    );
    let on_image = |[x, y]: [f64; 2]| {
        fixed.iter().filter_map(move |(index, camera)| {
            let seen =
                camera.mount_from_camera.pose().inverse_transform_point(&[x, y, launch.limits.table_height].into());
            let pixel = camera.lens().pixel_of(&seen)?;
            let at =
                [(pixel.x + 0.5) / f64::from(camera.pinhole.width), (pixel.y + 0.5) / f64::from(camera.pinhole.height)];
            Some((*index, at))
        })
    };
    let [least_x, least_y, most_x, most_y] = setup.task.area;
    let corners = [[least_x, least_y], [least_x, most_y], [most_x, least_y], [most_x, most_y]];
    if let Some(corner) = corners.into_iter().find(|corner| !places.is_empty() && on_image(*corner).next().is_none()) {
        let task = setup.task_name;
        let path = launch.path.display();
        return Err(BadInput(match fixed.is_empty() {
            true => format!(
                "the task `{task}` has objects, whose markers need a calibrated overhead camera. Run `chanter calibrate {path}`, or remove them to use photos"
            ),
            false => format!(
                "no calibrated camera sees the corner {corner:?} of the area of the task `{task}`. Narrow the area"
            ),
        }));
    }
    Ok(places
        .into_iter()
        .flat_map(|(object, place)| on_image(place).map(|(camera, at)| Marker { camera, at, label: object.clone() }))
        .collect())
}
