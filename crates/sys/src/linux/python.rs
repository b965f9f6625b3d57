//! Asking a Python interpreter, if the process is one, which line of its script this thread is at.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

type Object = *mut c_void;

/// Functions of Python's stable interface, as of 3.9.
struct Interpreter {
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> *mut c_void,
    take_lock: unsafe extern "C" fn() -> c_int,
    release_lock: unsafe extern "C" fn(c_int),
    frame: unsafe extern "C" fn() -> Object,
    line_of: unsafe extern "C" fn(Object) -> c_int,
    code_of: unsafe extern "C" fn(Object) -> Object,
    attribute: unsafe extern "C" fn(Object, *const c_char) -> Object,
    text_of: unsafe extern "C" fn(Object, *mut isize) -> *const c_char,
    clear_error: unsafe extern "C" fn(),
    release: unsafe extern "C" fn(Object),
}

/// # Safety
/// `F` is a pointer to a function of that name's type.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: it only looks a name up.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    // SAFETY: passed on from the caller.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

impl Interpreter {
    fn find() -> Option<Interpreter> {
        // SAFETY: the fields have the types of Python's headers.
        unsafe {
            Some(Interpreter {
                is_initialized: function(c"Py_IsInitialized")?,
                this_thread: function(c"PyGILState_GetThisThreadState")?,
                take_lock: function(c"PyGILState_Ensure")?,
                release_lock: function(c"PyGILState_Release")?,
                frame: function(c"PyEval_GetFrame")?,
                line_of: function(c"PyFrame_GetLineNumber")?,
                code_of: function(c"PyFrame_GetCode")?,
                attribute: function(c"PyObject_GetAttrString")?,
                text_of: function(c"PyUnicode_AsUTF8AndSize")?,
                clear_error: function(c"PyErr_Clear")?,
                release: function(c"Py_DecRef")?,
            })
        }
    }

    /// # Safety
    /// This thread has the interpreter's lock, and `object` is alive.
    unsafe fn text(&self, object: Object, name: &CStr) -> Option<String> {
        // SAFETY: passed on from the caller. The text lives as long as `value`, which is ours until it is released.
        unsafe {
            let value = (self.attribute)(object, name.as_ptr());
            let start =
                if value.is_null() { std::ptr::null() } else { (self.text_of)(value, std::ptr::null_mut()) };
            let text = (!start.is_null()).then(|| CStr::from_ptr(start).to_string_lossy().into_owned());
            if text.is_none() {
                (self.clear_error)();
            }
            (self.release)(value);
            text
        }
    }
}

/// The script's file, the line, and the function. It waits for the interpreter's lock, so the caller must hold no lock that
/// another thread may want.
pub fn line() -> Option<(String, i32, String)> {
    static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();
    let python = INTERPRETER.get_or_init(Interpreter::find).as_ref()?;
    // SAFETY: the interpreter runs, and knows this thread. Objects are used only under its lock, and the frame is that of a
    // call which has not returned.
    unsafe {
        if (python.is_initialized)() == 0 || (python.this_thread)().is_null() {
            return None;
        }
        let (lock, frame) = ((python.take_lock)(), (python.frame)());
        let line = (!frame.is_null()).then(|| {
            let code = (python.code_of)(frame);
            let texts = python.text(code, c"co_filename").zip(python.text(code, c"co_name"));
            (python.release)(code);
            texts.map(|(file, function)| (file, (python.line_of)(frame), function))
        });
        (python.release_lock)(lock);
        line?
    }
}
