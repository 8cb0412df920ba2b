/* Moved. */
#pragma once

#include "words/markdown.h"
