#pragma once

#include "base/quantity.h"
