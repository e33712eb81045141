"""Tags as people paste them: the text, the number of axes, and the tag in it."""

PASTED = [
    ("f32::blocked:aBcd16b::f0", 4, "aBcd16b"),
    ("src_f32::blocked:abcd:f0", 4, "abcd"),
    ("wei:s8:ap:blocked:ABcd4b16a4b::f8:zpm1,", 4, "ABcd4b16a4b"),
    ("src:f8_e4m3:0:blocked:ab:768x1:f0", 2, "ab"),
    ("src:f32::blocked:ba::f0 bia:undef::undef::: dst:s8::blocked:ba::f0", 2, "ba"),
    ("bf16 aBcd16b", 4, "aBcd16b"),
    ("channels_last", 3, "nwc"),
    ("Channels last", 4, "nhwc"),
    ("channels-last", 5, "ndhwc"),
    ("memory_format=torch.channels_last_3d", 5, "ndhwc"),
    ("torch.contiguous_format", 2, "abx"),
    ("channels_first", 4, "nchw"),
    ("NHWC", 4, "nhwc"),
    (' "nChw8c",\r\n', 4, "nChw8c"),
    ("dnnl::memory::format_tag::OIhw16i16o", 4, "OIhw16i16o"),
    ("dnnl_aBcd8b", 4, "aBcd8b"),
    ("--stag=axb", 4, "axb"),
]
