#include "pixels.h"

int vectors_on;
const char NO_MEMORY[] = "out of memory";
