"""The Qt widgets that both modules use."""
