//! What USB does to real cameras and not to software devices. These functions take the place of the library's own.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use realsense_sys::{self as sys, rs2_device, rs2_device_list, rs2_error};

use crate::devices::Failure;

/// As long as librealsense's own tests allow.
const RETURN_TIME: Duration = Duration::from_secs(5);

/// How often a camera could not be constructed because another thread was enumerating.
pub static COLLISIONS: AtomicUsize = AtomicUsize::new(0);
/// The serial of each camera that was reset, and when.
pub static RESETS: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());

unsafe extern "C" {
    fn rs2_create_error(
        what: *const c_char,
        name: *const c_char,
        arguments: *const c_char,
        kind: u32,
    ) -> *mut rs2_error;
}

/// # Safety
/// `device` is alive, and has a serial.
unsafe fn serial_of(device: *const rs2_device) -> String {
    let field = sys::rs2_camera_info_RS2_CAMERA_INFO_SERIAL_NUMBER;
    // SAFETY: the caller vouches for the device.
    unsafe { CStr::from_ptr(sys::rs2_get_device_info(device, field, null_mut())) }.to_string_lossy().into()
}

/// Constructing a camera claims its USB interface for a while, and fails if that is claimed or the camera is away.
#[unsafe(no_mangle)]
unsafe extern "C" fn rs2_create_device(list: *const rs2_device_list, index: c_int, error: Failure) -> *mut rs2_device {
    type Original = unsafe extern "C" fn(*const rs2_device_list, c_int, Failure) -> *mut rs2_device;
    static INTERFACE: Mutex<()> = Mutex::new(());
    // SAFETY: the library has a function of this name and type, and the arguments are those that it is owed.
    unsafe {
        if let Ok(_claimed) = INTERFACE.try_lock() {
            thread::sleep(Duration::from_millis(30));
            let original: Original = std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"rs2_create_device".as_ptr()));
            let device = original(list, index, error);
            let serial = serial_of(device);
            if !RESETS.lock().unwrap().iter().any(|(reset, time)| *reset == serial && time.elapsed() < RETURN_TIME) {
                return device;
            }
        } else {
            COLLISIONS.fetch_add(1, Ordering::Relaxed);
        }
        *error = rs2_create_error(c"failed to set power state".as_ptr(), c"".as_ptr(), c"".as_ptr(), 0);
        null_mut()
    }
}

/// Returns at once, as the real one does.
#[unsafe(no_mangle)]
unsafe extern "C" fn rs2_hardware_reset(device: *const rs2_device, _error: Failure) {
    // SAFETY: the driver passes a device that it has just found.
    RESETS.lock().unwrap().push((unsafe { serial_of(device) }, Instant::now()));
}
