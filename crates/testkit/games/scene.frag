#version 450
layout(constant_id = 0) const int VARIANT = 0; // Makes each pipeline's code its own.
layout(push_constant) uniform Push { int load; };
layout(binding = 0) uniform sampler2D textures[3];
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    vec4 sum = texture(textures[0], uv) + texture(textures[1], uv) + texture(textures[2], uv);
    for (int i = 0; i < load; i++) sum += sin(sum.yzwx) * 0.01;
    colour = vec4(fract(sum.rgb + float(VARIANT) * 0.013), 0.5);
}
