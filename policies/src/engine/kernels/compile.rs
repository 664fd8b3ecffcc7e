//! Compiles CUDA source with NVRTC.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use libloading::{Library as SharedObject, Symbol};
use ort::{Error, Result};

use crate::engine::library::cause;

const NVRTC: &str = "libnvrtc.so.13";
const ADVICE: &str = "run `chanter setup --gpu`, or with ORT_DYLIB_PATH put it on LD_LIBRARY_PATH";

type Program = *mut c_void;
type Texts = *const *const c_char;
type Create = unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Texts) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
type Measure = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// Gives machine code for a compute capability such as 90. PTX would need a driver as new as NVRTC.
pub fn compile(source: &str, defines: &[&str], capability: u32) -> Result<Vec<u8>> {
    let compiled = run_nvrtc(source, defines, capability)
        .map_err(|error| Error::new(format!("the kernels need NVRTC ({}); {ADVICE}", cause(error))))?;
    compiled.map_err(|log| Error::new(format!("NVRTC could not compile the kernels for sm_{capability}: {log}")))
}

/// The inner error is the compiler's log.
fn run_nvrtc(source: &str, defines: &[&str], capability: u32) -> Result<Result<Vec<u8>, String>, libloading::Error> {
    let text = |text: &str| CString::new(text).expect("it has no zero byte");
    let architecture = format!("--gpu-architecture=sm_{capability}");
    let options = Vec::from_iter(defines.iter().copied().chain([architecture.as_str()]).map(text));
    let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));

    // SAFETY: each function has the signature that `nvrtc.h` gives it, and each buffer has the size that NVRTC states.
    // A program that could not be created is null, which NVRTC refuses with an error.
    unsafe {
        let nvrtc = SharedObject::new(NVRTC)?;
        let mut program = null_mut();
        let create: Symbol<Create> = nvrtc.get("nvrtcCreateProgram")?;
        create(&mut program, text(source).as_ptr(), c"kernels.cu".as_ptr(), 0, null(), null());
        let status = nvrtc.get::<Compile>("nvrtcCompileProgram")?(program, options.len() as c_int, options.as_ptr());

        let getter = if status == 0 { "nvrtcGetCUBIN" } else { "nvrtcGetProgramLog" };
        let mut size = 0;
        nvrtc.get::<Measure>(format!("{getter}Size").as_str())?(program, &mut size);
        let mut bytes = vec![0; size];
        nvrtc.get::<Fetch>(getter)?(program, bytes.as_mut_ptr());
        nvrtc.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
        if status == 0 {
            return Ok(Ok(bytes));
        }
        Ok(Err(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()))
    }
}
