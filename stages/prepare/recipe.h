#pragma once

#include "stages/race/recipe.h"
