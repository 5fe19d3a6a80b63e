objects = scale.o shift.o

all: $(objects)

%.o: %.cpp
	hipcc --offload-arch=gfx906 -MD -c $< -o $@

-include $(objects:.o=.d)
