#pragma once

#include "git/patch.h"
