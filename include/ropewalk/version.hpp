#pragma once

// The build reads the project's version from these three lines.
#define ROPEWALK_VERSION_MAJOR 2
#define ROPEWALK_VERSION_MINOR 0
#define ROPEWALK_VERSION_PATCH 0
