//! The forms that a tool function can have.
//!
//! These traits look only at the number and the order of the parameters. They put no bounds on the
//! types, because a missing derive would then be reported as a wrong signature.
//!
//! When the function itself fails a bound, the compiler prints the message of the outermost trait.
//! So the messages for a wrong signature are on the public traits, and not here.

use crate::tool::Call;

/// A function with the parameters of a tool.
pub trait Signature<Shape> {
    /// The function's parameters, as a tuple.
    type Parameters;
    /// What the function returns.
    type Future;

    /// Calls the function.
    fn invoke(&self, parameters: Self::Parameters) -> Self::Future;
}

impl<F, Fut> Signature<()> for F
where
    F: Fn() -> Fut,
{
    type Parameters = ();
    type Future = Fut;

    fn invoke(&self, (): ()) -> Fut {
        self()
    }
}

impl<F, Fut, P> Signature<(P,)> for F
where
    F: Fn(P) -> Fut,
{
    type Parameters = (P,);
    type Future = Fut;

    fn invoke(&self, (parameter,): (P,)) -> Fut {
        self(parameter)
    }
}

impl<F, Fut, A, C> Signature<(A, C)> for F
where
    F: Fn(A, Call<C>) -> Fut,
{
    type Parameters = (A, Call<C>);
    type Future = Fut;

    fn invoke(&self, (arguments, call): (A, Call<C>)) -> Fut {
        self(arguments, call)
    }
}

/// A function that takes a `State`, and then the parameters of a tool.
pub trait StatefulSignature<State, Shape> {
    /// The function's parameters after the state, as a tuple.
    type Parameters;
    /// What the function returns.
    type Future;

    /// Calls the function.
    fn invoke(&self, state: State, parameters: Self::Parameters) -> Self::Future;
}

impl<F, Fut, State> StatefulSignature<State, ()> for F
where
    F: Fn(State) -> Fut,
{
    type Parameters = ();
    type Future = Fut;

    fn invoke(&self, state: State, (): ()) -> Fut {
        self(state)
    }
}

impl<F, Fut, State, P> StatefulSignature<State, (P,)> for F
where
    F: Fn(State, P) -> Fut,
{
    type Parameters = (P,);
    type Future = Fut;

    fn invoke(&self, state: State, (parameter,): (P,)) -> Fut {
        self(state, parameter)
    }
}

impl<F, Fut, State, A, C> StatefulSignature<State, (A, C)> for F
where
    F: Fn(State, A, Call<C>) -> Fut,
{
    type Parameters = (A, Call<C>);
    type Future = Fut;

    fn invoke(&self, state: State, (arguments, call): (A, Call<C>)) -> Fut {
        self(state, arguments, call)
    }
}

/// A [`Future`], with a compiler message that is about tools.
#[diagnostic::on_unimplemented(
    message = "a tool must be async, but this function returns `{Self}`",
    label = "not an async function",
    note = "write `async fn`, or wrap the body of a closure in `async move {{ … }}`"
)]
pub trait IsAsync {
    /// What the future resolves to.
    type Output;

    /// Returns the future itself.
    fn into_send_future(self) -> impl Future<Output = Self::Output> + Send
    where
        Self: Send;
}

#[diagnostic::do_not_recommend]
impl<Fut: Future> IsAsync for Fut {
    type Output = Fut::Output;

    fn into_send_future(self) -> impl Future<Output = Fut::Output> + Send
    where
        Self: Send,
    {
        self
    }
}
