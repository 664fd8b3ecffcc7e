//! The few calls of CUDA's runtime that keep tensors on the GPU, copy them in a stream's order, and launch kernels.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{from_ref, null, null_mut};
use std::sync::OnceLock;

use libloading::Library as SharedObject;
use ort::{Error, Result};

/// The release that ONNX Runtime's providers link, so this is the copy that they have loaded.
const RUNTIME: &str = "libcudart.so.13";
/// `cudaStreamNonBlocking`: the stream does not wait for the default stream, nor that for it.
const NON_BLOCKING: c_uint = 1;
/// `cudaMemcpyDefault`: the addresses say which way a copy goes.
const BY_ADDRESS: c_int = 4;
/// `cudaDevAttrComputeCapabilityMajor` and `Minor`.
const CAPABILITY_PARTS: [c_int; 2] = [75, 76];

pub(super) type Address = *mut c_void;

/// After the code come two lists of options, each as names, values and a count.
type LoadModule =
    unsafe extern "C" fn(*mut Address, *const u8, *const (), *const (), c_uint, *const (), *const (), c_uint) -> c_int;

/// `cudaLaunchConfig_t`.
#[repr(C)]
struct Launch {
    blocks: [c_uint; 3],
    threads: [c_uint; 3],
    shared_bytes: usize,
    stream: Address,
    attributes: *const c_void,
    attribute_count: c_uint,
}

struct Runtime {
    create_stream: unsafe extern "C" fn(*mut Address, c_uint) -> c_int,
    destroy_stream: unsafe extern "C" fn(Address) -> c_int,
    wait: unsafe extern "C" fn(Address) -> c_int,
    allocate: unsafe extern "C" fn(*mut Address, usize) -> c_int,
    free: unsafe extern "C" fn(Address) -> c_int,
    allocate_pinned: unsafe extern "C" fn(*mut Address, usize) -> c_int,
    free_pinned: unsafe extern "C" fn(Address) -> c_int,
    copy: unsafe extern "C" fn(Address, Address, usize, c_int, Address) -> c_int,
    fill: unsafe extern "C" fn(Address, c_int, usize, Address) -> c_int,
    attribute: unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int,
    load_module: LoadModule,
    find_kernel: unsafe extern "C" fn(*mut Address, Address, *const c_char) -> c_int,
    launch: unsafe extern "C" fn(&Launch, Address, *const *const c_void) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    _library: SharedObject,
}

impl Runtime {
    fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Runtime, String>> = OnceLock::new();
        let loaded = LOADED.get_or_init(|| Self::load().map_err(super::library::cause));
        loaded.as_ref().map_err(Error::new)
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: each field has the signature that `cuda_runtime_api.h` gives its function, and the library stays loaded.
        unsafe {
            let library = SharedObject::new(RUNTIME)?;
            Ok(Self {
                create_stream: *library.get("cudaStreamCreateWithFlags")?,
                destroy_stream: *library.get("cudaStreamDestroy")?,
                wait: *library.get("cudaStreamSynchronize")?,
                allocate: *library.get("cudaMalloc")?,
                free: *library.get("cudaFree")?,
                allocate_pinned: *library.get("cudaMallocHost")?,
                free_pinned: *library.get("cudaFreeHost")?,
                copy: *library.get("cudaMemcpyAsync")?,
                fill: *library.get("cudaMemsetAsync")?,
                attribute: *library.get("cudaDeviceGetAttribute")?,
                load_module: *library.get("cudaLibraryLoadData")?,
                find_kernel: *library.get("cudaLibraryGetKernel")?,
                launch: *library.get("cudaLaunchKernelExC")?,
                describe: *library.get("cudaGetErrorString")?,
                _library: library,
            })
        }
    }

    fn check(&self, status: c_int, action: &str) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: CUDA gives a static string for every status.
        let cause = unsafe { CStr::from_ptr((self.describe)(status)) };
        Err(Error::new(format!("CUDA could not {action}: {}", cause.to_string_lossy())))
    }
}

/// A bundle's graphs and copies all go through one stream, so each begins when the one before has ended.
pub(super) struct Stream {
    runtime: &'static Runtime,
    handle: Address,
    waits: std::cell::Cell<u64>,
}

impl Stream {
    pub fn new() -> Result<Self> {
        let (runtime, mut handle) = (Runtime::get()?, null_mut());
        // SAFETY: the handle's place is valid.
        runtime.check(unsafe { (runtime.create_stream)(&mut handle, NON_BLOCKING) }, "start")?;
        Ok(Self { runtime, handle, waits: Default::default() })
    }

    pub fn handle(&self) -> Address {
        self.handle
    }

    /// Returns when all the work so far is done.
    pub fn wait(&self) -> Result<()> {
        self.waits.set(self.waits.get() + 1);
        // SAFETY: the stream exists.
        self.runtime.check(unsafe { (self.runtime.wait)(self.handle) }, "finish its work")
    }

    /// How often it has been waited for. Work is known to be done once this has changed.
    pub fn waits(&self) -> u64 {
        self.waits.get()
    }

    /// Returns at once. The host must leave pinned memory alone until the stream has been waited for.
    pub fn copy(&self, from: &Memory, to: &Memory) -> Result<()> {
        assert_eq!(from.bytes, to.bytes, "only whole tensors are copied");
        // SAFETY: both blocks have that size, and freeing either waits for the copy.
        let status = unsafe { (self.runtime.copy)(to.address, from.address, to.bytes, BY_ADDRESS, self.handle) };
        self.runtime.check(status, "copy a tensor")
    }

    /// Zeroed memory on the GPU. It is not from a session's arena, which counts the scratch space of a captured graph
    /// as free and would hand it out.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        let (runtime, mut address) = (self.runtime, null_mut());
        // SAFETY: the address's place is valid.
        runtime.check(unsafe { (runtime.allocate)(&mut address, bytes) }, "allocate GPU memory")?;
        let memory = Memory { address, bytes, free: runtime.free };
        // SAFETY: the block has that size.
        runtime.check(unsafe { (runtime.fill)(address, 0, bytes, self.handle) }, "clear GPU memory")?;
        Ok(memory)
    }

    /// Zeroed memory on the host that the GPU copies from and to directly.
    pub fn allocate_pinned(&self, bytes: usize) -> Result<Memory> {
        let (runtime, mut address) = (self.runtime, null_mut());
        // SAFETY: the address's place is valid.
        runtime.check(unsafe { (runtime.allocate_pinned)(&mut address, bytes) }, "allocate pinned memory")?;
        // SAFETY: the block is the host's, and has that size.
        unsafe { address.write_bytes(0, bytes) };
        Ok(Memory { address, bytes, free: runtime.free_pinned })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: sessions and tensors keep their stream, so nothing uses it any more.
        unsafe { (self.runtime.destroy_stream)(self.handle) };
    }
}

pub(super) struct Memory {
    pub address: Address,
    pub bytes: usize,
    free: unsafe extern "C" fn(Address) -> c_int,
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the block came from the function that this one is paired with.
        unsafe { (self.free)(self.address) };
    }
}

/// Compiled kernels, which stay loaded until the process ends.
pub(super) struct Module {
    runtime: &'static Runtime,
    /// An address, which any thread may use.
    handle: usize,
}

impl Module {
    /// `compile` gives machine code for the GPU's compute capability, such as 90.
    pub fn load(compile: impl FnOnce(u32) -> Result<Vec<u8>>) -> Result<Self> {
        let (runtime, mut capability) = (Runtime::get()?, 0);
        for part in CAPABILITY_PARTS {
            let mut digit = 0;
            // SAFETY: the answer's place is valid.
            runtime.check(unsafe { (runtime.attribute)(&mut digit, part, 0) }, "describe the GPU")?;
            capability = 10 * capability + digit as u32;
        }
        // CUDA may read the code as late as a kernel's first launch.
        let (code, mut handle) = (compile(capability)?.leak(), null_mut());
        // SAFETY: the handle's place is valid, the code is never freed, and there are no options.
        let status = unsafe { (runtime.load_module)(&mut handle, code.as_ptr(), null(), null(), 0, null(), null(), 0) };
        runtime.check(status, "load the kernels")?;
        Ok(Self { runtime, handle: handle as usize })
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        let (runtime, mut handle) = (self.runtime, null_mut());
        // SAFETY: the handle's place is valid, and the module is loaded.
        let status = unsafe { (runtime.find_kernel)(&mut handle, self.handle as Address, name.as_ptr()) };
        runtime.check(status, "find a kernel")?;
        Ok(Kernel { runtime, handle: handle as usize })
    }
}

/// One of a kernel's parameters.
pub(super) trait Argument {
    /// Where its bytes are.
    fn address(&self) -> *const c_void {
        from_ref(self).cast()
    }
}

impl Argument for i32 {}
impl Argument for f32 {}

#[derive(Clone, Copy)]
pub(super) struct Kernel {
    runtime: &'static Runtime,
    handle: usize,
}

impl Kernel {
    /// Returns at once.
    ///
    /// # Safety
    /// The arguments must be the kernel's.
    pub unsafe fn launch(&self, stream: Address, blocks: u32, threads: u32, arguments: &[&dyn Argument]) -> Result<()> {
        let launch = Launch {
            blocks: [blocks, 1, 1],
            threads: [threads, 1, 1],
            shared_bytes: 0,
            stream,
            attributes: null(),
            attribute_count: 0,
        };
        let addresses = Vec::from_iter(arguments.iter().map(|argument| argument.address()));
        // SAFETY: the caller vouches for the arguments, which CUDA copies before it returns.
        let status = unsafe { (self.runtime.launch)(&launch, self.handle as Address, addresses.as_ptr()) };
        self.runtime.check(status, "launch a kernel")
    }
}
