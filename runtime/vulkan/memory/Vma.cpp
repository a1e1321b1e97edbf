#define VMA_IMPLEMENTATION
#include "vulkan/memory/Vma.h"
