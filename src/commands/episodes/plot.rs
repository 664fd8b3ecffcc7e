//! A policy's chunks over the recorded actions, as SVG: one panel for each axis.

use chanter_runtime::{AXIS_NAMES, JOINTS, JointState, TICK_HZ};

/// The left edge, the width and the height of a panel, and the step from one to the next.
const PANEL: [f64; 4] = [110.0, 760.0, 90.0, 105.0];
const TOP: f64 = 40.0;
/// The least range of a panel, degrees or mm, so that noise does not look like motion.
const LEAST_RANGE: f64 = 5.0;
/// Apart in grey too, and to most eyes.
const COLOURS: [&str; 2] = ["#222", "#e66100"];

/// Each chunk comes with the tick of its first row. `policy` is a launch file's name, which has no markup in it.
pub fn draw(policy: &str, recorded: &[JointState], chunks: &[(usize, Vec<JointState>)]) -> String {
    let ([left, width, height, pitch], [dark, bright]) = (PANEL, COLOURS);
    let (last, bottom) = ((recorded.len() - 1) as f64, TOP + pitch * JOINTS as f64 + height);
    let text = |x: f64, y: f64, anchor: &str, words: String| {
        format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{words}</text>\n")
    };
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 900 {0}' width='900' height='{0}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 45.0
    );
    svg += &text(
        left,
        24.0,
        "start",
        format!(
            "<tspan fill='{dark}'>recorded actions</tspan>, and <tspan fill='{bright}'>the chunks of {policy}</tspan>"
        ),
    );
    for (axis, name) in AXIS_NAMES.iter().enumerate() {
        let value =
            |pose: &JointState| if axis < JOINTS { pose.joints[axis].to_degrees() } else { pose.gripper * 1000.0 };
        let all = recorded.iter().chain(chunks.iter().flat_map(|(_, rows)| rows)).map(value);
        let (low, high) = all.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let spare = (LEAST_RANGE - (high - low)).max(0.0) / 2.0;
        let (low, high, top) = ((low - spare).floor(), (high + spare).ceil(), TOP + pitch * axis as f64);

        svg += &format!("<rect x='{left}' y='{top}' width='{width}' height='{height}' fill='none' stroke='#bbb'/>\n");
        svg += &text(
            8.0,
            top + height / 2.0 + 4.0,
            "start",
            format!("{name}, {}", if axis < JOINTS { "deg" } else { "mm" }),
        );
        svg += &(text(left - 5.0, top + 11.0, "end", format!("{}", high + 0.0))
            + &text(left - 5.0, top + height, "end", format!("{}", low + 0.0)));
        for (first, poses, colour) in
            [(0, recorded, dark)].into_iter().chain(chunks.iter().map(|(first, rows)| (*first, &rows[..], bright)))
        {
            let point = |(pose, tick): (&JointState, usize)| {
                format!(
                    "{:.1},{:.1} ",
                    left + width * tick as f64 / last,
                    top + height * (high - value(pose)) / (high - low)
                )
            };
            // The first point comes twice, so that a single row shows as a dot.
            let points: String =
                poses.iter().zip(first..).take(1).chain(poses.iter().zip(first..)).map(point).collect();
            svg += &format!(
                "<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='1.8' stroke-linecap='round'/>\n"
            );
        }
    }
    let seconds = last / f64::from(TICK_HZ);
    let step = [1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 300.0, 3600.0]
        .into_iter()
        .find(|step| seconds / step <= 12.0)
        .unwrap_or(86_400.0);
    for time in (0..=(seconds / step) as u32).map(|count| f64::from(count) * step) {
        svg += &text(left + width * time / seconds, bottom + 17.0, "middle", format!("{time}"));
    }
    svg + &text(left + width / 2.0, bottom + 36.0, "middle", "seconds".into()) + "</svg>\n"
}
