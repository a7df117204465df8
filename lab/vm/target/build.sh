#!/bin/sh
# Builds the lab's small second kernel in the current, empty folder.
# Usage: build.sh SOURCE.tar.xz CONFIG OUTPUT
set -e
# Leaving out what this configuration never compiles saves a gigabyte of disk.
tar -xf "$1" --strip-components=1 \
	--exclude='*/Documentation/*.rst' --exclude='*/Documentation/devicetree' \
	--exclude='*/drivers/gpu/*.[ch]' --exclude='*/drivers/net/*.[ch]' \
	--exclude='*/sound/*.[ch]' --exclude='*/boot/dts' \
	--exclude='*/tools/testing' --exclude='*/tools/perf'
cat kernel/configs/tiny.config arch/x86/configs/tiny.config |
	grep -v -e XZ -e LZ4 -e SLOB -e SLUB | cat - "$2" >all.config
make -s KCONFIG_ALLCONFIG=all.config allnoconfig
make -s -j"$(nproc)" bzImage
cp arch/x86/boot/bzImage "$3"
