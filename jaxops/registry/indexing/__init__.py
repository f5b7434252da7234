"""Records of the ops that read, write or repeat at positions."""
