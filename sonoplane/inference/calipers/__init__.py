"""The detection of views, contours and caliper endpoints on 2D images and planes."""
