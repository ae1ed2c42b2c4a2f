#pragma once

#include <octile/kernel.h>

const octile::Kernel& twice();
