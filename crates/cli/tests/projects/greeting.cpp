#include "greeting.c"
