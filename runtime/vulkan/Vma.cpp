#define VMA_IMPLEMENTATION
#include "vulkan/Vma.h"
