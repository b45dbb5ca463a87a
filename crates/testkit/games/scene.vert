#version 450
layout(location = 0) in vec2 position;
layout(location = 0) out vec2 uv;

void main() {
    uv = position * 0.5 + 0.5;
    gl_Position = vec4(position * 1.5 + float(gl_InstanceIndex) * 0.1, 0, 1);
}
