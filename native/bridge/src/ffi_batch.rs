//! Passes record batches between the two addons by Arrow's C data interface. Nothing is copied: the
//! receiver borrows the sender's buffers, and frees them through their release callback.

use std::{ffi::c_void, mem, ptr::null_mut};

use arrow_array::{
    Array, StructArray,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi, to_ffi},
};
use lancewright_base::Error;
use napi::{
    ValueType,
    bindgen_prelude::{FromNapiValue, ToNapiValue, TypeName, ValidateNapiValue},
    check_status, sys,
};

use crate::values::to_js;

/// A batch that is exported to, or imported from, the other addon. JavaScript sees an opaque
/// object, which can be imported only once.
pub struct FfiBatch(pub StructArray);

#[repr(C)]
struct CData(FFI_ArrowArray, FFI_ArrowSchema);

/// The N-API type tag of objects that wrap a `CData`. Change it whenever that struct's layout
/// changes.
const TAG: sys::napi_type_tag =
    sys::napi_type_tag { lower: 0x6c77_9d41_0be3_57a2, upper: 0xc1f0_84d6_3a7e_0001 };

impl ToNapiValue for FfiBatch {
    unsafe fn to_napi_value(env: sys::napi_env, Self(rows): Self) -> napi::Result<sys::napi_value> {
        unsafe extern "C" fn free(_: sys::napi_env, content: *mut c_void, _: *mut c_void) {
            // SAFETY: Node calls this once, with the pointer that was made from a box below.
            drop(unsafe { Box::from_raw(content.cast::<CData>()) });
        }

        let (array, schema) = to_ffi(&rows.into_data()).map_err(|error| to_js(error.into()))?;
        let (content, mut object) = (Box::into_raw(Box::new(CData(array, schema))), null_mut());
        // SAFETY: the caller gives a live environment, and the out-pointer is valid. Only `free`
        // frees the box, and the tag is set after the object has come to own it.
        unsafe {
            check_status!(sys::napi_create_object(env, &mut object))?;
            let (hint, reference) = (null_mut(), null_mut());
            check_status!(sys::napi_wrap(
                env,
                object,
                content.cast(),
                Some(free),
                hint,
                reference
            ))?;
            check_status!(sys::napi_type_tag_object(env, object, &TAG))?;
        }
        Ok(object)
    }
}

impl FromNapiValue for FfiBatch {
    unsafe fn from_napi_value(env: sys::napi_env, object: sys::napi_value) -> napi::Result<Self> {
        let (mut is_ffi_batch, mut content) = (false, null_mut());
        // SAFETY: the caller gives a live environment and handle. An object with the tag wraps a
        // `Content`, which lives as long as the handle does, and which only this thread uses.
        let array = unsafe {
            check_status!(sys::napi_check_object_type_tag(env, object, &TAG, &mut is_ffi_batch))?;
            if !is_ffi_batch {
                return Err(to_js(Error::internal("an object is no parcel")));
            }
            check_status!(sys::napi_unwrap(env, object, &mut content))?;
            let CData(array, schema) = &mut *content.cast::<CData>();
            if array.is_released() {
                return Err(to_js(Error::internal("a parcel was opened twice")));
            }
            from_ffi(mem::replace(array, FFI_ArrowArray::empty()), schema)
        };
        Ok(Self(array.map_err(|error| to_js(error.into()))?.into()))
    }
}

impl TypeName for FfiBatch {
    fn type_name() -> &'static str {
        "FfiBatch"
    }

    fn value_type() -> ValueType {
        ValueType::Object
    }
}

impl ValidateNapiValue for FfiBatch {}
