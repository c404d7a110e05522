package events

// SecretName names one of a project's secrets, and the variable in which work finds it.
type SecretName string

var variableName = spelling{upper + lower + "_", upper + lower + digits + "_", 100, "1-100 letters, digits or _, not starting with a digit"}

// Check reports a name that no variable can have.
func (n SecretName) Check() error { return variableName.check(string(n)) }
