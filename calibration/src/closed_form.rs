//! Solutions without iteration, which start the refinement off.

use chanter_runtime::kinematics::Pose;
use nalgebra::{Matrix3, Point2, Rotation3, SMatrix, SVector, UnitQuaternion, Vector3};

use crate::{Board, Corner, Lens};

/// The homography that takes the first of each pair to the second, by least squares on centred points.
pub fn homography(pairs: &[(Point2<f64>, Point2<f64>)]) -> Option<Matrix3<f64>> {
    let centring = |points: Vec<Point2<f64>>| {
        let mean = points.iter().map(|point| point.coords).sum::<nalgebra::Vector2<f64>>() / points.len() as f64;
        let spread = points.iter().map(|point| (point.coords - mean).norm()).sum::<f64>() / points.len() as f64;
        Matrix3::new_scaling(1.0 / spread) * Matrix3::new_translation(&-mean)
    };
    let (from, to) = pairs.iter().copied().unzip();
    let (from, to) = (centring(from), centring(to));
    let (mut normal, mut right) = (SMatrix::<f64, 8, 8>::zeros(), SVector::<f64, 8>::zeros());
    for (source, target) in pairs {
        let ([x, y], [u, v]) = (from.transform_point(source).into(), to.transform_point(target).into());
        for (row, value) in
            [([x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y], u), ([0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y], v)]
        {
            let row = SVector::from(row);
            normal += row * row.transpose();
            right += row * value;
        }
    }
    let entries = normal.cholesky()?.solve(&right);
    Some(to.try_inverse()? * Matrix3::from_row_iterator(entries.iter().copied().chain([1.0])) * from)
}

/// The board's pose from one view.
pub fn camera_from_board(lens: &Lens, board: &Board, corners: &[Corner]) -> Option<Pose> {
    let pairs: Vec<_> =
        corners.iter().map(|corner| (board.corner(corner.id).xy(), lens.unproject(corner.pixel.into()))).collect();
    let columns = homography(&pairs)?;
    let scale = 2.0 / (columns.column(0).norm() + columns.column(1).norm());
    // The board is in front of the camera.
    let columns = columns * scale.copysign((columns * board.centre().xy().to_homogeneous()).z);
    let [x, y, origin] = [0, 1, 2].map(|column| columns.column(column).into_owned());
    Some(Pose::from_parts(origin.into(), nearest_rotation(&Matrix3::from_columns(&[x, y, x.cross(&y)]))?))
}

/// Park and Martin's solution of `A X = X B`. Each station is the arm's part of the chain, from the camera's mount to
/// the board's, and the camera's view of the board. Returns the camera's pose on its mount.
pub fn hand_eye(stations: &[(Pose, Pose)]) -> Option<Pose> {
    let pairs = stations
        .iter()
        .enumerate()
        .flat_map(|(index, first)| stations[..index].iter().map(move |second| (first, second)));
    let motions: Vec<_> =
        pairs.map(|(first, second)| (first.0.inverse() * second.0, first.1 * second.1.inverse())).collect();
    let axes = motions.iter().map(|(arm, seen)| arm.rotation.scaled_axis() * seen.rotation.scaled_axis().transpose());
    let rotation = nearest_rotation(&axes.sum())?;

    let (mut normal, mut right) = (Matrix3::zeros(), Vector3::zeros());
    for (arm, seen) in &motions {
        let turn = arm.rotation.to_rotation_matrix().into_inner() - Matrix3::identity();
        normal += turn.tr_mul(&turn);
        right += turn.tr_mul(&(rotation * seen.translation.vector - arm.translation.vector));
    }
    Some(Pose::from_parts(normal.cholesky()?.solve(&right).into(), rotation))
}

fn nearest_rotation(matrix: &Matrix3<f64>) -> Option<UnitQuaternion<f64>> {
    let svd = matrix.try_svd(true, true, 1e-14, 200)?;
    let (left, right) = (svd.u?, svd.v_t?);
    let handed = Matrix3::from_diagonal(&Vector3::new(1.0, 1.0, (left * right).determinant()));
    Some(Rotation3::from_matrix_unchecked(left * handed * right).into())
}
