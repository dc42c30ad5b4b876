"""The emulator, which runs MIGraphX's GPU programs on the CPU."""
