//! The OpenGL, GLX and EGL functions that we stand in front of.

mod swap;
mod timer;
mod uploads;

use swap::{EGL, GLX};
use uploads::{NO_DATA, buffer_data, buffer_sub_data, compressed, map_range, pixels};

use super::call::{self, Binding, Call, bindings};
use super::function::Function;
use super::work;
use crate::wire::CallKind;

pub(super) static HOOKS: &[&Binding] = bindings! { exported:
    get_proc_address => "glXGetProcAddress"[ARB], "eglGetProcAddress";
    swap::create_context => "glXCreateContext", "glXCreateNewContext", "glXCreateContextAttribsARB",
        "glXCreateContextWithConfigSGIX", "eglCreateContext";
    swap::swap::<GLX> => "glXSwapBuffers", "glXSwapBuffersMscOML";
    swap::swap::<EGL> => "eglSwapBuffers", "eglSwapBuffersWithDamageKHR", "eglSwapBuffersWithDamageEXT";

    draw => "glBegin", "glCallList", "glCallLists", "glDrawPixels",
        "glDrawArrays"[EXT], "glDrawArraysIndirect", "glDrawArraysInstanced"[ARB EXT NV ANGLE],
        "glDrawArraysInstancedBaseInstance"[EXT], "glDrawElements", "glDrawElementsIndirect",
        "glDrawElementsBaseVertex"[EXT OES], "glDrawElementsInstanced"[ARB EXT NV ANGLE],
        "glDrawElementsInstancedBaseInstance"[EXT], "glDrawElementsInstancedBaseVertex"[EXT OES],
        "glDrawElementsInstancedBaseVertexBaseInstance"[EXT], "glDrawRangeElements"[EXT],
        "glDrawRangeElementsBaseVertex"[EXT OES], "glMultiDrawArrays"[EXT], "glMultiDrawElements"[EXT],
        "glMultiDrawElementsBaseVertex"[EXT], "glMultiDrawArraysIndirect"[EXT AMD],
        "glMultiDrawElementsIndirect"[EXT AMD], "glMultiDrawArraysIndirectCount"[ARB],
        "glMultiDrawElementsIndirectCount"[ARB], "glDrawTransformFeedback"[NV EXT],
        "glDrawTransformFeedbackInstanced"[EXT], "glDrawTransformFeedbackStream",
        "glDrawTransformFeedbackStreamInstanced", "glDrawMeshTasksNV", "glDrawMeshTasksEXT",
        "glDrawMeshTasksIndirectNV", "glDrawMeshTasksIndirectEXT";
    // A timestamp must be taken before a display list opens, or it could become part of the list.
    start_gpu_work => "glClear", "glClearBufferfv", "glClearNamedFramebufferfv", "glDispatchCompute",
        "glDispatchComputeIndirect", "glBlitFramebuffer"[EXT], "glBlitNamedFramebuffer", "glNewList";
    end_vertices => "glEnd";
    work::render => "glFlush", "glGenerateMipmap"[EXT], "glGenerateTextureMipmap";

    // The numbers say which arguments hold the size and the data.
    buffer_data => "glBufferData"[ARB], "glBufferStorage"[EXT], "glNamedBufferData"[EXT],
        "glNamedBufferStorage"[EXT];
    buffer_sub_data => "glBufferSubData"[ARB], "glNamedBufferSubData"[EXT], "glFlushMappedBufferRange"[EXT],
        "glFlushMappedNamedBufferRange"[EXT];
    map_range => "glMapBufferRange"[EXT], "glMapNamedBufferRange"[EXT];
    uploads::unsized_upload => "glMapBuffer"[ARB OES], "glMapNamedBuffer"[EXT], "glUnmapBuffer"[ARB OES],
        "glUnmapNamedBuffer"[EXT];
    pixels::<3, 1, 7> => "glTexImage1D";
    pixels::<3, 2, 8> => "glTexImage2D";
    pixels::<3, 3, 9> => "glTexImage3D"[EXT OES];
    pixels::<4, 2, 9> => "glTextureImage2DEXT";
    pixels::<4, 3, 10> => "glTextureImage3DEXT";
    pixels::<3, 1, NO_DATA> => "glTexSubImage1D", "glTextureSubImage1D";
    pixels::<4, 2, NO_DATA> => "glTexSubImage2D"[EXT], "glTextureSubImage2D";
    pixels::<5, 3, NO_DATA> => "glTexSubImage3D"[EXT OES], "glTextureSubImage3D";
    pixels::<5, 2, NO_DATA> => "glTextureSubImage2DEXT";
    pixels::<6, 3, NO_DATA> => "glTextureSubImage3DEXT";
    compressed::<6, true> => "glCompressedTexImage2D"[ARB];
    compressed::<7, true> => "glCompressedTexImage3D"[ARB OES], "glCompressedTextureImage2DEXT";
    compressed::<7, false> => "glCompressedTexSubImage2D"[ARB], "glCompressedTextureSubImage2D";
    compressed::<8, false> => "glCompressedTextureSubImage2DEXT";
    compressed::<9, false> => "glCompressedTexSubImage3D"[ARB OES], "glCompressedTextureSubImage3D";
    work::allocate => "glTexStorage1D"[EXT], "glTexStorage2D"[EXT], "glTexStorage3D"[EXT],
        "glTextureStorage1D"[EXT], "glTextureStorage2D"[EXT], "glTextureStorage3D"[EXT],
        "glTexImage2DMultisample", "glTexImage3DMultisample", "glTexStorage2DMultisample",
        "glTexStorage3DMultisample", "glTextureStorage2DMultisample", "glTextureStorage3DMultisample",
        "glRenderbufferStorage"[EXT OES], "glRenderbufferStorageMultisample"[EXT],
        "glNamedRenderbufferStorage"[EXT], "glNamedRenderbufferStorageMultisample"[EXT];

    work::compile_shader => "glCompileShader"[ARB], "glSpecializeShader"[ARB], "glProgramStringARB";
    compile::<0, 1> => "glLinkProgram"[ARB], "glProgramBinary"[OES];
    compile::<1, 1> => "glCreateShaderProgramv"[EXT];
    // A driver may compile in the background until it is asked how that went.
    compile::<0, 0> => "glGetShaderiv", "glGetProgramiv";

    work::wait => "glFinish", "glClientWaitSync", "glReadPixels", "glReadnPixels"[ARB], "glGetTexImage",
        "glGetTextureImage", "glGetBufferSubData"[ARB], "glGetNamedBufferSubData", "glXWaitGL",
        "glXWaitVideoSyncSGI", "glXWaitForMscOML", "glXWaitForSbcOML", "eglClientWaitSync"[KHR],
        "eglWaitClient", "eglWaitGL";
    query_result => "glGetQueryObjectiv"[ARB EXT], "glGetQueryObjectuiv"[ARB EXT], "glGetQueryObjecti64v"[EXT],
        "glGetQueryObjectui64v"[EXT];
};

extern "C" fn get_proc_address(call: &mut Call) -> usize {
    let real = Function(call.forward());
    // SAFETY: Its one argument is a name.
    let binding = unsafe { call.string(0) }.and_then(|name| call::find(HOOKS, name));
    binding.map_or(real, |binding| binding.wrap(real)).0
}

extern "C" fn draw(call: &mut Call) -> usize {
    swap::before_gpu_work();
    work::count_draw();
    work::frequent(call, CallKind::Draw)
}

extern "C" fn start_gpu_work(call: &mut Call) -> usize {
    swap::before_gpu_work();
    work::render(call)
}

/// What began with `glBegin` is drawn here.
extern "C" fn end_vertices(call: &mut Call) -> usize {
    work::frequent(call, CallKind::Draw)
}

extern "C" fn compile<const SHADERS: u32, const PROGRAMS: u32>(call: &mut Call) -> usize {
    work::compile(call, SHADERS, PROGRAMS)
}

extern "C" fn query_result(call: &mut Call) -> usize {
    if call.number(1) as usize == timer::QUERY_RESULT { work::wait(call) } else { call.forward() }
}
