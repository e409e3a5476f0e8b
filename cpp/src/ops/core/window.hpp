// The geometry of a window that slides over an image, or over a signal as an image of height 1.
#pragma once

#include <string_view>

#include "ops/core/schema.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// Checks the window whose size is the argument `size_name`, with "stride", "padding" and any
/// "dilation", against an input of `axes` spatial axes. Leaves each as a list of numbers, the
/// padding as before and after for each axis. Returns the shape of the window's places, with these
/// channels.
Shape slide_window(Arguments& arguments, std::string_view size_name, const Shape& input, Index axes,
                   Index channels);

/// The window that `slide_window` has left in the arguments.
Window window_of(const Arguments& arguments, std::string_view size_name);

}  // namespace brisknet::BRISKNET_VARIANT
