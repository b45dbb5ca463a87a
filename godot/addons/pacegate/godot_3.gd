extends Reference
## What the recorder needs of Godot 3.


func run_first_and_always(node: Node) -> void:
	node.set_process_priority(-1000000)
	node.pause_mode = Node.PAUSE_MODE_PROCESS


func arguments() -> Array:
	return Array(OS.get_cmdline_args())


func now_us() -> int:
	return OS.get_ticks_usec()


func unix_seconds() -> int:
	return OS.get_unix_time()


func key_of(key: InputEventKey) -> int:
	return key.scancode


func json(value: Dictionary) -> String:
	return JSON.print(value)


## Null, if it cannot be written.
func create(path: String) -> Object:
	var file: File = File.new()
	return file if file.open(path, File.WRITE) == OK else null


## Godot 3.2 has no File.flush, but a seek empties the C library's buffer too.
func flush(file: File) -> void:
	file.seek_end()
