//! The one matrix product that ONNX has no operator for: bf16 factors with an f32 result.

use std::ffi::{c_int, c_void};

use libloading::Library as SharedObject;
use ort::ep::cuda::resource::CuBLASHandle;
use ort::operator::ComputeContext;
use ort::value::TensorElementType;
use ort::{Error, Result};

use super::node::View;
use crate::engine::library::cause;

/// The release that ONNX Runtime's provider links, so this is the copy that it has loaded.
const CUBLAS: &str = "libcublas.so.13";
/// Values of `cublasOperation_t`, `cudaDataType`, `cublasComputeType_t` and `cublasGemmAlgo_t`.
const AS_IT_IS: c_int = 0;
const TRANSPOSED: c_int = 1;
const F32: c_int = 0;
const BF16: c_int = 14;
const COMPUTE_IN_F32: c_int = 68;
const ANY_ALGORITHM: c_int = -1;

#[rustfmt::skip]
type Product = unsafe extern "C" fn(
    *const (), c_int, c_int, c_int, c_int, c_int,
    &f32, *const c_void, c_int, c_int, i64, *const c_void, c_int, c_int, i64,
    &f32, *mut c_void, c_int, c_int, i64, c_int, c_int, c_int,
) -> c_int;

/// For each of the batch, `scores` becomes `scale` times the product of each query with each key.
///
/// # Safety
/// The three must be whole tensors of batch, row, column, whose sizes agree, and `scores` must be f32.
pub unsafe fn score(context: &ComputeContext, queries: &View, keys: &View, scale: f32, scores: &View) -> Result<()> {
    let [batch, rows, columns] = [0, 1, 2].map(|axis| scores.shape[axis] as c_int);
    let width = keys.width() as c_int;
    let kind = if keys.element == TensorElementType::Bfloat16 { BF16 } else { F32 };
    let size = |view: &View| view.shape[1] * view.shape[2];
    let handle = context.resource(CuBLASHandle)?;
    // SAFETY: the function has the signature that `cublas_api.h` gives it, and the caller vouches for the sizes. cuBLAS
    // stores columns first, so it is asked for the transposed result.
    #[rustfmt::skip]
    let status = unsafe {
        let cublas = SharedObject::new(CUBLAS).map_err(|error| Error::new(cause(error)))?;
        let product = cublas.get::<Product>("cublasGemmStridedBatchedEx").map_err(|error| Error::new(cause(error)))?;
        product(
            handle, TRANSPOSED, AS_IT_IS, columns, rows, width,
            &scale, keys.rows.data, kind, width, size(keys), queries.rows.data, kind, width, size(queries),
            &0.0, scores.rows.data, F32, columns, size(scores), batch, COMPUTE_IN_F32, ANY_ALGORITHM,
        )
    };
    if status == 0 { Ok(()) } else { Err(Error::new(format!("cuBLAS could not score the keys (status {status})"))) }
}
